# The node image brings its own pod network, and its own builds of the control plane's images.
apiVersion: kind.x-k8s.io/v1alpha4
kind: Cluster
networking:
  disableDefaultCNI: true
kubeadmConfigPatches:
- |
  kind: ClusterConfiguration
  imageRepository: offline.invalid
  etcd: {local: {imageTag: 3.5.16-0, extraArgs: {unsafe-no-fsync: "true"}}}
  dns: {imageTag: v1.8.4}
  # One node needs no elections. With them, these two exit when the API server is slow or restarts.
  controllerManager: {extraArgs: {leader-elect: "false"}}
  scheduler: {extraArgs: {leader-elect: "false"}}
- |
  kind: InitConfiguration
  nodeRegistration: {imagePullPolicy: Never}
