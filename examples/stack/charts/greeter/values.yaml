image: python:3.13-slim
webhook: true
language: en
