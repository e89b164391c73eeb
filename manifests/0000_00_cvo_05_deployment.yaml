apiVersion: apps/v1
kind: Deployment
metadata:
  name: cvo
  namespace: openshift-cluster-version
  labels: {app.kubernetes.io/name: cvo}
spec:
  # With no replicas here, `kubectl scale` outlasts the next apply.
  selector:
    matchLabels: {app.kubernetes.io/name: cvo}
  strategy:
    # An image that cannot start leaves the old pods in charge.
    rollingUpdate: {maxUnavailable: 0, maxSurge: 100%}
  template:
    metadata:
      labels: {app.kubernetes.io/name: cvo}
    spec:
      serviceAccountName: cvo
      priorityClassName: system-cluster-critical
      # The Service would add variables named CVO_*, as the operator's own settings are.
      enableServiceLinks: false
      nodeSelector: {kubernetes.io/os: linux}
      tolerations:
      - {key: node-role.kubernetes.io/control-plane, operator: Exists, effect: NoSchedule}
      - {key: node-role.kubernetes.io/master, operator: Exists, effect: NoSchedule}
      - {key: node.kubernetes.io/not-ready, operator: Exists, effect: NoExecute, tolerationSeconds: 120}
      - {key: node.kubernetes.io/unreachable, operator: Exists, effect: NoExecute, tolerationSeconds: 120}
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
          - weight: 100
            podAffinityTerm:
              topologyKey: kubernetes.io/hostname
              labelSelector:
                matchLabels: {app.kubernetes.io/name: cvo}
              matchLabelKeys: [pod-template-hash]
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
      - name: cvo
        # Replace this with your release's image.
        image: cvo.invalid/release:latest
        imagePullPolicy: IfNotPresent
        args:
        - start
        - --payload=/
        - --listen=0.0.0.0:9099
        - --serving-cert-file=/etc/cvo/tls/tls.crt
        - --serving-key-file=/etc/cvo/tls/tls.key
        - --self-signed
        env:
        - {name: XDG_CACHE_HOME, value: /var/cache}
        ports:
        - {name: metrics, containerPort: 9099}
        startupProbe:
          httpGet: {scheme: HTTPS, port: metrics, path: /healthz}
          periodSeconds: 2
          timeoutSeconds: 5
          failureThreshold: 90
        livenessProbe:
          httpGet: {scheme: HTTPS, port: metrics, path: /healthz}
          timeoutSeconds: 5
          failureThreshold: 6
        readinessProbe:
          httpGet: {scheme: HTTPS, port: metrics, path: /readyz}
          periodSeconds: 5
          timeoutSeconds: 5
        resources:
          requests: {cpu: 20m, memory: 150Mi}
        securityContext:
          allowPrivilegeEscalation: false
          readOnlyRootFilesystem: true
          capabilities: {drop: [ALL]}
        terminationMessagePolicy: FallbackToLogsOnError
        volumeMounts:
        - {name: serving-cert, mountPath: /etc/cvo/tls, readOnly: true}
        - {name: tmp, mountPath: /tmp}
        - {name: releases, mountPath: /var/cache/cvo}
      volumes:
      - name: serving-cert
        secret: {secretName: cvo-serving-cert, optional: true}
      - name: tmp
        emptyDir: {medium: Memory, sizeLimit: 16Mi}
      - name: releases
        emptyDir: {}
