import type { OneOrMany } from '../../base/options/options.js';
import { type OptionsOf, path, text, texts, toggle } from '../../base/options/spec.js';

/** Which cluster, and as whom. Those that kubectl has keep its meaning. */
export const CHOICE_OPTIONS = {
  kubeconfig: path('Kubeconfig file, in place of $KUBECONFIG or ~/.kube/config'),
  context: texts('Context to use; repeat it for several clusters'),
  namespace: text('Default namespace', { alias: 'n' }),
  /** Names or ids of clusters behind the Rancher that the context points at. */
  rancherCluster: texts("Name or id of a cluster behind the context's Rancher", { neverEmpty: true }),
  /** Starts a sandbox and targets its downstream cluster. */
  sandbox: toggle('Start a local cluster and use that'),
  cluster: text('Cluster entry of the kubeconfig to use'),
  user: text('User entry of the kubeconfig to use'),
  server: text('URL of the API server, with its path', { alias: 's' }),
  token: text('Bearer token for the API server'),
  certificateAuthority: path("File with the server's certificate authority"),
  clientCertificate: path('Client certificate file'),
  clientKey: path('Client key file'),
  tlsServerName: text("Name to expect in the server's certificate"),
  insecureSkipTlsVerify: toggle("Do not verify the server's certificate"),
};

export interface ChoiceOptions extends Omit<OptionsOf<typeof CHOICE_OPTIONS>, 'context'> {
  /** The kubeconfig's current context by default. */
  readonly contexts?: OneOrMany | undefined;
}

export type KubeconfigOptions = Omit<ChoiceOptions, 'contexts' | 'rancherCluster' | 'sandbox'>;
