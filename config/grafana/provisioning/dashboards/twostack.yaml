apiVersion: 1
providers:
  - name: twostack
    type: file
    options:
      path: /etc/grafana/dashboards
