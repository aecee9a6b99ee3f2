# Kafka, Prometheus and Grafana are the cluster's own. docs/deploy.md lists the secrets to create first.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: msofa
labels:
  - pairs: { app.kubernetes.io/name: msofa }
    includeSelectors: true
resources: [namespace.yaml, worker.yaml, gateway.yaml, ward.yaml, network.yaml]
patches:
  - path: every-pod.yaml
    target: { kind: Deployment }
images:
  - name: msofa
    newName: registry.example.org/msofa # where you pushed the image
    newTag: 0.2.0
configMapGenerator:
  - name: settings
    literals:
      - MSOFA_HOST=0.0.0.0
      - MSOFA_BROKER=kafka.example.org:9093
      - MSOFA_KAFKA_USERNAME=msofa
      - MSOFA_KAFKA_PASSWORD_FILE=/run/secrets/kafka/password
      - MSOFA_TOKEN_FILE=/run/secrets/http/token
      # The wards that are ICUs, such as MICU,SICU, or * for all. The gateway does not start without them.
      - MSOFA_ICU_LOCATIONS=
      # The HL7 senders' addresses or networks. As it stands, one that nobody has.
      - MSOFA_MLLP_ALLOW=192.0.2.1
