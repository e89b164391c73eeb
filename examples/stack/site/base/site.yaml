apiVersion: apps/v1
kind: Deployment
metadata:
  name: site
spec:
  selector:
    matchLabels: {app: site}
  template:
    metadata:
      labels: {app: site}
    spec:
      terminationGracePeriodSeconds: 1
      containers:
      - name: site
        image: ${image}
        command: [python3, -m, http.server, "8080", --directory, /pages]
        readinessProbe:
          httpGet: {port: 8080}
          periodSeconds: 1
        volumeMounts:
        - {name: pages, mountPath: /pages}
      volumes:
      - name: pages
        configMap: {name: pages}
