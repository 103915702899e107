# prometheus --config.file=deploy/prometheus/prometheus.yml --web.listen-address=127.0.0.1:9090
global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - alerts.yml

scrape_configs:
  # One target per segment is enough: any process exports the figures of all.
  - job_name: wakeup
    scrape_interval: 1s # for benchmark runs; remove it for a server
    static_configs:
      - targets: ["127.0.0.1:9464"]
