# For a pipeline with serve. Any worker answers for any key, so clients need just this one name.
apiVersion: v1
kind: Service
metadata:
  name: twostack
spec:
  selector: {app.kubernetes.io/name: twostack}
  ports:
    - {name: http, port: 9464, targetPort: metrics}
