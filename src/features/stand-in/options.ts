import { type OptionsOf, text, toggle } from '../../base/options/spec.js';

export const options = {
  /** `NAME` or `NAMESPACE/NAME` */
  deployment: text(
    'Take the inputs and the place of the Deployment, StatefulSet or DaemonSet [NAMESPACE/]NAME',
    { neverEmpty: true },
  ),
  container: text("The Deployment's container to stand in for, if it has several", { neverEmpty: true }),
  /** `NAME` or `NAMESPACE/NAME` */
  lease: text("The Deployment's Lease, if its holder is not named after a Pod", { neverEmpty: true }),
  scaleDown: toggle('Scale the Deployment to zero for as long as kdevproxy runs'),
  besideDeployed: toggle("Run although the project's own Deployment has running Pods"),
  inPod: toggle("Give the child a pod's service account files and variables"),
};

export type WorkloadOptions = OptionsOf<typeof options>;
