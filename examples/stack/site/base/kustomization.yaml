resources: [site.yaml]
