/** The workload in the project's own manifests that runs the operator. */
export interface OwnDeployment {
  /** The file, folder, kustomization or chart that holds it. */
  readonly source: string;
  readonly kind: 'Deployment' | 'StatefulSet' | 'DaemonSet';
  /** Nothing if the manifests leave it to whoever installs them. */
  readonly namespace: string | undefined;
  readonly name: string;
  readonly container: string;
  /** Its own labels, by which a copy under another name can be told. */
  readonly labels: Readonly<Record<string, string>>;
  /** The operator makes its webhooks' certificate itself, and waits until a kubelet has mounted it. */
  readonly makesCertificate?: boolean;
}
