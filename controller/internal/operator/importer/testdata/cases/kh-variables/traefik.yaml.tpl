deployment:
  replicas: ${replicas}
env:
  - {name: DNS_API_TOKEN, value: "${token}"}
