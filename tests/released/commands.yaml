# The commands of the released version. Unless it says so, a flag has no default and no environment
# variable, is not required and does not repeat. `also` lists its other names.

cvo:
  --version: {takes: nothing}

cvo apply:
  --payload: {takes: value, required: true}
  --kubeconfig: {takes: value}
  --context: {takes: value}
  --timeout: {takes: value, default: 30m}
  --force: {takes: nothing}
  --stand-ins: {takes: nothing}
  --workers: {takes: value}
  --install-order: {takes: value, choices: [parallel, levels], default: parallel}
  --no-wait-workloads: {takes: nothing}
  --prune: {takes: nothing}
  --version: {takes: value}
  --release-image: {takes: value}
  --namespace: {takes: value, also: [-n]}
  --profile: {takes: value, env: CLUSTER_PROFILE}
  --exclude: {takes: value, env: EXCLUDE_MANIFESTS}
  --feature-set: {takes: value}
  --feature-gates: {takes: value}
  --capabilities: {takes: value}
  --unmanaged: {takes: value, repeats: true}
  --dry-run: {takes: nothing}
  --output: {takes: value, also: [-o], choices: [text, json], default: text}

cvo start:
  --payload: {takes: value, required: true}
  --release-image: {takes: value}
  --kubeconfig: {takes: value}
  --context: {takes: value}
  --listen: {takes: value, default: '127.0.0.1:9099'}
  --serving-cert-file: {takes: value}
  --serving-key-file: {takes: value}
  --self-signed: {takes: nothing}
  --update-service: {takes: value}
  --enable-auto-update: {takes: nothing}
  --allow-unsigned: {takes: nothing}
  --metrics-url: {takes: value}
  --metrics-ca-bundle-file: {takes: value}
  --metrics-token-file: {takes: value}
  --lease-duration: {takes: value, env: CVO_LEASE_DURATION}
  --resync: {takes: value, default: 10m}
  --force: {takes: nothing}
  --stand-ins: {takes: nothing}
  --workers: {takes: value}
  --install-order: {takes: value, choices: [parallel, levels], default: parallel}
  --no-wait-workloads: {takes: nothing}
  --prune: {takes: nothing}
  --version: {takes: value}
  --namespace: {takes: value, also: [-n]}
  --profile: {takes: value, env: CLUSTER_PROFILE}
  --exclude: {takes: value, env: EXCLUDE_MANIFESTS}
  --feature-set: {takes: value}
  --feature-gates: {takes: value}
  --capabilities: {takes: value}
  --unmanaged: {takes: value, repeats: true}
  --output: {takes: value, also: [-o], choices: [text, json], default: text}

cvo upgrade:
  --to: {takes: value}
  --to-latest: {takes: nothing}
  --to-image: {takes: value}
  --clear: {takes: nothing}
  --channel: {takes: value}
  --force: {takes: nothing}
  --allow-not-recommended: {takes: nothing}
  --wait: {takes: nothing}
  --timeout: {takes: value}
  --kubeconfig: {takes: value}
  --context: {takes: value}
  --output: {takes: value, also: [-o], choices: [text, json], default: text}

cvo plan:
  --payload: {takes: value, required: true}
  --mode: {takes: value, choices: [install, update, reconcile], default: update}
  --install-order: {takes: value, choices: [parallel, levels], default: parallel}
  --version: {takes: value}
  --release-image: {takes: value}
  --namespace: {takes: value, also: [-n]}
  --profile: {takes: value, env: CLUSTER_PROFILE}
  --exclude: {takes: value, env: EXCLUDE_MANIFESTS}
  --feature-set: {takes: value}
  --feature-gates: {takes: value}
  --capabilities: {takes: value}
  --unmanaged: {takes: value, repeats: true}
  --output: {takes: value, also: [-o], choices: [text, json, dot], default: text}

cvo lint:
  --payload: {takes: value, required: true}
  --strict: {takes: nothing}
  --install-order: {takes: value, choices: [parallel, levels], default: parallel}
  --version: {takes: value}
  --release-image: {takes: value}
  --namespace: {takes: value, also: [-n]}
  --profile: {takes: value, env: CLUSTER_PROFILE}
  --exclude: {takes: value, env: EXCLUDE_MANIFESTS}
  --feature-set: {takes: value}
  --feature-gates: {takes: value}
  --capabilities: {takes: value}
  --unmanaged: {takes: value, repeats: true}
  --output: {takes: value, also: [-o], choices: [text, json], default: text}

cvo diff:
  --payload: {takes: value, required: true}
  --kubeconfig: {takes: value}
  --context: {takes: value}
  --stand-ins: {takes: nothing}
  --prune: {takes: nothing}
  --force: {takes: nothing}
  --install-order: {takes: value, choices: [parallel, levels], default: parallel}
  --brief: {takes: nothing}
  --version: {takes: value}
  --release-image: {takes: value}
  --namespace: {takes: value, also: [-n]}
  --profile: {takes: value, env: CLUSTER_PROFILE}
  --exclude: {takes: value, env: EXCLUDE_MANIFESTS}
  --feature-set: {takes: value}
  --feature-gates: {takes: value}
  --capabilities: {takes: value}
  --unmanaged: {takes: value, repeats: true}
  --output: {takes: value, also: [-o], choices: [text, json], default: text}

cvo status:
  --kubeconfig: {takes: value}
  --context: {takes: value}
  --output: {takes: value, also: [-o], choices: [text, json], default: text}

cvo history:
  --timeline: {takes: nothing}
  --kubeconfig: {takes: value}
  --context: {takes: value}
  --output: {takes: value, also: [-o], choices: [text, json], default: text}

cvo explain:
  --namespace: {takes: value, also: [-n]}
  --kubeconfig: {takes: value}
  --context: {takes: value}
  --from: {takes: value}
  --output: {takes: value, also: [-o], choices: [text, json], default: text}
  argument 1: {takes: value}

cvo report:
  --output: {takes: value, also: [-o], default: cvo-report.html}
  --kubeconfig: {takes: value}
  --context: {takes: value}
  --from: {takes: value}

cvo gather:
  --output: {takes: value, also: [-o]}
  --kubeconfig: {takes: value}
  --context: {takes: value}

cvo test:
  --from: {takes: value}
  --to: {takes: value}
  --run: {takes: value, repeats: true}
  --run-from: {takes: value, repeats: true}
  --run-to: {takes: value, repeats: true}
  --add: {takes: value, repeats: true}
  --given: {takes: value, repeats: true}
  --from-version: {takes: value}
  --to-version: {takes: value}
  --cluster: {takes: value, default: local}
  --config: {takes: value}
  --skip: {takes: value, repeats: true}
  --scale: {takes: value, default: 1}
  --single-node: {takes: nothing}
  --junit: {takes: value}
  --artifacts: {takes: value, default: cvo-artifacts}
  --output: {takes: value, also: [-o], choices: [text, json], default: text}

cvo cluster: {}

cvo cluster up:
  --name: {takes: value, default: default}
  --provider: {takes: value, choices: [local, kind], default: local}
  --kubeconfig: {takes: value}
  --simulate-operators: {takes: nothing}
  --operator-delay: {takes: value, default: '0'}
  --run: {takes: value, repeats: true}
  --node-image: {takes: value}
  --kind-config: {takes: value}
  --load: {takes: value, repeats: true}
  --output: {takes: value, also: [-o], choices: [text, json], default: text}

cvo cluster load:
  --name: {takes: value, default: default}
  argument 1: {takes: value, required: true, repeats: true}

cvo cluster down:
  --name: {takes: value, default: default}
  --provider: {takes: value, choices: [local, kind]}

cvo release: {}

cvo release new:
  --version: {takes: value, required: true}
  --to: {takes: value, required: true}
  --add: {takes: value, repeats: true}
  --image: {takes: value, repeats: true}
  --component-version: {takes: value, repeats: true}
  --previous: {takes: value, repeats: true}
  argument 1: {takes: value, required: true, repeats: true}

cvo release push:
  --payload: {takes: value, required: true}
  --to: {takes: value, required: true}
  --base: {takes: value}
  --version: {takes: value}

cvo release sign:
  --key: {takes: value, required: true}
  --store: {takes: value}
  --passphrase-file: {takes: value}
  --configmap: {takes: nothing}
  argument 1: {takes: value, required: true}
