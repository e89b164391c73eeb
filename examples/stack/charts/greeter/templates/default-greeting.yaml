apiVersion: greeter.example.com/v1
kind: Greeting
metadata:
  name: default
spec:
  text: Hello
