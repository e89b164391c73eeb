resources: [../base]
configMapGenerator:
- name: pages
  literals: [index.html=Welcome]
