# It succeeds only against the database of its own release.
apiVersion: batch/v1
kind: Job
metadata:
  name: migrate
  namespace: shop
  annotations:
    cvo/recreate: "true"  # A Job's pod template cannot change, so each release replaces the Job.
spec:
  backoffLimit: 0
  template:
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      containers:
      - name: migrate
        image: shop.invalid/operand:1.1.0
        command: [python3, /app/operand.py, migrate, "1.1.0"]
        terminationMessagePolicy: FallbackToLogsOnError
