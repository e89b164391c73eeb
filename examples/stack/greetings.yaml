apiVersion: greeter.example.com/v1
kind: Greeting
metadata:
  name: front-page
spec:
  text: Hello, ${audience}
