import { mkdirSync, readFileSync, realpathSync, symlinkSync, unlinkSync, writeFileSync } from 'node:fs';
import { homedir } from 'node:os';
import { delimiter, dirname, join, posix, resolve } from 'node:path';
import * as v from 'valibot';
import { attempt } from '../../../base/attempt.js';
import { explain } from '../../../base/errors.js';
import { ignore } from '../../../base/ignore.js';
import { Bubblewrap } from '../../../pod/bubblewrap.js';
import { forThisMachine } from '../../../pod/local-variables.js';
import { neededPaths, planMounts } from '../../../pod/mount-plan.js';
import { PodFiles } from '../../../pod/pod-files.js';
import { RELAY_LABEL } from '../../../pod/relay/contract.js';
import { Sources } from '../../../pod/sources.js';
import { Pod as PodInputs } from '../../../pod/spec.js';
import { expand, type Origin, type Variables, variablesOf } from '../../../pod/variables.js';
import { type Mount, mountsOf } from '../../../pod/volumes.js';
import { renderKubeconfig } from '../../credentials.js';
import type { Pod } from '../pod.js';
import { type Invocation, type RunningCommand, startCommand } from './command.js';
import type { Host } from './host.js';

const TOKEN_SECONDS = 365 * 24 * 3600;
const HOSTS = '/etc/hosts';
const FROM_THE_API = ['configMap', 'secret', 'downwardAPI', 'projected'];
/** Where programs, and what they load, are found. */
const SYSTEM_CODE = /^\/(?:(?:usr\/(?:local\/)?)?(?:s?bin|lib\w*)(?:\/|$)|etc\/(?:ld[.-]|alternatives\/))/;

const programFolders = (ruleFolder: string) =>
  [ruleFolder, ...(process.env['PATH'] ?? '').split(delimiter)].map((each) => join(resolve(each), '/'));

const Token = v.object({ status: v.object({ token: v.string() }) });
const Identified = v.object({ metadata: v.object({ uid: v.string() }) });

/** As a kubelet shortens it. */
const hostnameOf = ({ metadata, spec }: PodInputs) =>
  (spec.hostname || metadata.name).slice(0, 63).replace(/[-.]+$/, '');

/** A volume there would let a Pod's author choose what a rule's command runs. */
function bringsCode({ path, files }: Mount, ruleFolder: string): boolean {
  const own = [join(homedir(), '/'), ...programFolders(ruleFolder)];
  const isCode = (file: string) =>
    SYSTEM_CODE.test(file) || own.some((folder) => join(file, '/').startsWith(folder));
  return [path, ...files.map((file) => join(path, file.path))].some(isCode);
}

/** The root has the inner mounts in place already, so an outer one shows them, for good or ill. */
function mountable(mounts: readonly Mount[], ruleFolder: string): Mount[] {
  const holds = (outer: Mount, inner: Mount) => join(inner.path, '/').startsWith(join(outer.path, '/'));
  const harmful = mounts.filter((mount) => bringsCode(mount, ruleFolder));
  const harmless = mounts.filter((mount) => !harmful.some((inner) => holds(mount, inner)));
  return harmless
    .filter((mount) => !harmless.some((outer) => outer !== mount && holds(outer, mount)))
    .map((mount) => ({
      ...mount,
      isWritable: harmless.some((inner) => inner.isWritable && holds(mount, inner)),
    }));
}

/** A container's variables and volumes on this machine, for the commands that its rule starts. */
export class Home {
  readonly #host: Host;
  readonly #name: string;
  readonly #podFolder: string;
  readonly #root: string;
  readonly #bubblewrap = new Bubblewrap();
  #files: PodFiles | undefined;
  #variables: Variables | undefined;
  #naming: readonly string[] | undefined;
  #canMount = true;
  #wrapper: readonly string[] = [];
  #refreshing: Promise<unknown> = Promise.resolve();

  constructor(host: Host, podFolder: string, name: string) {
    this.#host = host;
    this.#name = name;
    this.#podFolder = podFolder;
    this.#root = join(podFolder, 'containers', name, 'root');
  }

  /** As in a container, variables are read anew only when it starts again. */
  forgetVariables(): void {
    this.#variables = undefined;
  }

  /** Brings the volumes up to date. Fails if the container could not start. */
  refresh(pod: Pod): Promise<Variables> {
    const refreshed = this.#refreshing.then(() => this.#refresh(pod));
    this.#refreshing = refreshed.catch(ignore);
    return refreshed;
  }

  async start(
    pod: Pod,
    invocation: Invocation,
    variables: Readonly<Record<string, string>>,
  ): Promise<RunningCommand> {
    const { server, warn } = this.#host;
    const { kept, leftOut } = forThisMachine(await this.refresh(pod));
    for (const name of leftOut)
      warn(
        `a Pod's variable ${name} is left out, because it could run code here. If you need it, set it in "run".`,
      );
    const { hostname, port } = new URL(server.url);
    const env = {
      ...process.env,
      HOSTNAME: hostnameOf(v.parse(PodInputs, pod)),
      ...kept,
      ...variables,
      // The developer's own would lead the command to a real cluster.
      KUBECONFIG: this.#kubeconfig,
      KUBERNETES_SERVICE_HOST: hostname,
      KUBERNETES_SERVICE_PORT: port,
      KDEVPROXY_POD: pod.metadata.name,
      KDEVPROXY_NAMESPACE: pod.metadata.namespace,
      KDEVPROXY_ROOT: this.#root,
      KDEVPROXY_EGRESS: pod.metadata.labels?.[RELAY_LABEL] ? this.#host.egress : undefined,
    };
    return startCommand(invocation, this.#wrapper, env, this.#host);
  }

  async close(): Promise<void> {
    await this.#refreshing;
    this.#bubblewrap.close();
  }

  get #kubeconfig(): string {
    return join(dirname(this.#root), 'kubeconfig');
  }

  async #refresh(whole: Pod): Promise<Variables> {
    const { client, logger } = this.#host;
    const read = v.parse(PodInputs, whole);
    // Every other kind is a folder of ours. A hostPath is too: a Pod gets nothing of this machine's.
    const volumes = read.spec.volumes.map((volume) =>
      FROM_THE_API.some((kind) => kind in volume) ? volume : { ...volume, emptyDir: {} },
    );
    const pod = { ...read, spec: { ...read.spec, volumes } };
    const container = [...pod.spec.containers, ...pod.spec.initContainers].find(
      ({ name }) => name === this.#name,
    )!;
    const sources = new Sources(client, pod.metadata.namespace);
    const origin = { pod, container, sources, warn: (message: string) => logger.debug(message) };
    const variables = (this.#variables ??= await variablesOf(origin, new Map()));
    const mounts = await mountsOf(origin, variables, async () => undefined);
    this.#files ??= await this.#moveIn(origin, variables);
    this.#files.write(mounts);
    this.#wrapper = await this.#wrapperFor(mounts, hostnameOf(pod));
    return variables;
  }

  async #moveIn(origin: Origin, variables: Variables): Promise<PodFiles> {
    const { client, server } = this.#host;
    const { metadata, spec } = origin.pod;
    const account = `/api/v1/namespaces/${metadata.namespace}/serviceaccounts/${spec.serviceAccountName}`;
    const boundObjectRef = { apiVersion: 'v1', kind: 'Pod', name: metadata.name, uid: metadata.uid };
    const body = { spec: { expirationSeconds: TOKEN_SECONDS, boundObjectRef } };
    const { token } = (await client.json('POST', `${account}/token`, Token, { body })).status;
    mkdirSync(this.#root, { recursive: true });
    const clusters = [{ context: 'pod', server: server.url }];
    writeFileSync(this.#kubeconfig, renderKubeconfig(clusters, server.ca, token), { mode: 0o600 });
    await this.#linkWritableVolumes(origin, variables);
    return new PodFiles(this.#root, { token, ca: server.ca });
  }

  /** The containers of a Pod share these, and a claim's files outlive the Pod. */
  async #linkWritableVolumes({ pod, container }: Origin, variables: Variables): Promise<void> {
    const mounts = container.volumeMounts.toSorted(
      (one, other) => one.mountPath.length - other.mountPath.length,
    );
    for (const { name, mountPath, subPath, subPathExpr } of mounts) {
      const volume = pod.spec.volumes.find((each) => each.name === name);
      if (!volume?.emptyDir) continue;
      const claim = v.safeParse(v.object({ claimName: v.string() }), volume['persistentVolumeClaim']);
      const folder = claim.success
        ? await this.#claimFolder(pod.metadata.namespace, claim.output.claimName)
        : join(this.#podFolder, 'volumes', name);
      const target = join(folder, posix.resolve('/', subPath || expand(subPathExpr, variables)));
      const link = join(this.#root, posix.resolve('/', mountPath));
      for (const each of [target, dirname(link)]) mkdirSync(each, { recursive: true, mode: 0o700 });
      // A claim may hold the link of an earlier Pod, or a folder of that name.
      attempt(() => unlinkSync(link));
      attempt(() => symlinkSync(target, link));
    }
  }

  async #claimFolder(namespace: string, name: string): Promise<string> {
    const path = `/api/v1/namespaces/${namespace}/persistentvolumeclaims/${encodeURIComponent(name)}`;
    const claim = await this.#host.client.find(path, Identified);
    if (!claim) throw new Error(`the PersistentVolumeClaim ${namespace}/${name} does not exist`);
    return join(this.#host.claimsFolder, claim.metadata.uid);
  }

  /** Leader election names its Lease's holder after the hostname, and Java fails unless that resolves. */
  #nameIt(hostname: string): string[] {
    const hosts = join(dirname(this.#root), 'hosts');
    writeFileSync(hosts, `${readFileSync(HOSTS, 'utf8')}\n127.0.0.1 ${hostname}\n`);
    return ['--unshare-uts', '--hostname', hostname, '--ro-bind', hosts, realpathSync(HOSTS)];
  }

  async #wrapperFor(mounts: readonly Mount[], hostname: string): Promise<readonly string[]> {
    if (!this.#canMount) return [];
    const { rules, logger, folder } = this.#host;
    try {
      const needed = [folder, this.#host.claimsFolder, rules.folder, '/usr/lib', HOSTS, ...neededPaths()];
      const plan = planMounts(this.#root, mountable(mounts, rules.folder), needed);
      this.#naming ??= attempt(() => this.#nameIt(hostname)) ?? [];
      return await this.#bubblewrap.wrapper({ ...plan, args: [...plan.args, ...this.#naming] });
    } catch (error) {
      // Once it has worked, the commands rely on it.
      if (this.#wrapper.length > 0) throw error;
      this.#canMount = false;
      logger.debug(`a Pod's volumes are only under $KDEVPROXY_ROOT: ${explain(error)}`);
      return [];
    }
  }
}
