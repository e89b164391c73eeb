{{- $host := printf "%s.%s.svc" .Release.Name .Release.Namespace }}
{{- $ca := genCA "greeter" 3650 }}
{{- $made := genSignedCert $host nil (list $host) 3650 $ca }}
{{- $caBundle := .Values.tls.ca | default $ca.Cert | b64enc }}
apiVersion: v1
kind: Secret
metadata:
  name: {{ .Release.Name }}
type: kubernetes.io/tls
data:
  tls.crt: {{ .Values.tls.crt | default $made.Cert | b64enc }}
  tls.key: {{ .Values.tls.key | default $made.Key | b64enc }}
  ca.crt: {{ $caBundle }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ .Release.Name }}
spec:
  selector: {app: {{ .Release.Name }}}
  ports:
  - {port: 443, targetPort: 8443}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Release.Name }}
spec:
  selector:
    matchLabels: {app: {{ .Release.Name }}}
  template:
    metadata:
      labels: {app: {{ .Release.Name }}}
    spec:
      terminationGracePeriodSeconds: 1
      containers:
      - name: webhook
        image: {{ .Values.image }}
        command: [python3, -c, {{ .Files.Get "webhook.py" | toJson }}]
        env:
        - {name: GREETING_LANGUAGE, value: {{ quote .Values.language }}}
        readinessProbe:
          tcpSocket: {port: 8443}
          periodSeconds: 1
        volumeMounts:
        - {name: tls, mountPath: /tls}
      volumes:
      - name: tls
        secret: {secretName: {{ .Release.Name }}}
{{- if eq (toString .Values.webhook) "true" }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: {{ .Release.Name }}
webhooks:
- name: language.greeter.example.com
  admissionReviewVersions: [v1]
  sideEffects: None
  timeoutSeconds: 2
  clientConfig:
    service: {namespace: {{ .Release.Namespace }}, name: {{ .Release.Name }}}
    caBundle: {{ $caBundle }}
  rules:
  - {apiGroups: [greeter.example.com], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [greetings]}
{{- end }}
