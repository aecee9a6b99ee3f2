apiVersion: 1
providers:
  - name: msofa
    folder: msofa
    type: file
    options:
      path: /etc/grafana/dashboards
