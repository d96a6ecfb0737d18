apiVersion: v1
kind: Namespace
metadata: {name: "${team}"}
---
apiVersion: v1
kind: Secret
metadata: {name: db}
data: {password: "${base64encode(db_password)}"}
