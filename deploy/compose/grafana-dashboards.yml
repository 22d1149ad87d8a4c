apiVersion: 1
providers:
  - {name: Oncue, type: file, options: {path: /etc/grafana/dashboards}}
