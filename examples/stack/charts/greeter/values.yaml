image: python:3.13-slim
webhook: true
language: en
# In PEM, for NAME.NAMESPACE.svc. Set all three or none: by default the chart makes them up.
tls:
  ca: ""
  crt: ""
  key: ""
