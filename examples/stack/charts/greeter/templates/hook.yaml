apiVersion: batch/v1
kind: Job
metadata:
  name: {{ .Release.Name }}-prepare
  annotations:
    helm.sh/hook: pre-install,pre-upgrade
spec:
  backoffLimit: 0
  template:
    spec:
      restartPolicy: Never
      containers:
      - name: prepare
        image: {{ .Values.image }}
        command: [python3, -c, "print('preparing for an {{ ternary "install" "update" .Release.IsInstall }}')"]
