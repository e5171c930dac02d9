import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { createServer as createTlsServer } from 'node:https';
import { connect, createServer as createTcpServer, type Server } from 'node:net';
import { join } from 'node:path';
import { buffer, json, text } from 'node:stream/consumers';
import { expect } from 'chai';
import { WebSocket } from 'ws';
import { listenOnLoopback } from '../../../src/base/loopback.js';
import { createAuthority } from '../../../src/base/pki/authority.js';
import type { ExecCall, PodRule } from '../../../src/sandbox/node/rules/rules.js';
import { type OpenSandbox, openSandbox } from '../../../src/sandbox/open.js';
import { afterTest, tempFolder } from '../../support/cleanup.js';
import { keptLog } from '../../support/log.js';
import { isRunning, run, start } from '../../support/processes.js';
import { needProgram, needPythonClient } from '../../support/programs.js';
import { clientOf, untilTrue } from '../support.js';
import { conditionOf, CORE, isReady, podOf } from './support.js';

const PROTOCOLS = { WebSocket: 'true', SPDY: 'false' };

const PYTHON_CLIENT = `
from kubernetes import client, config, stream
config.load_kube_config()
api = client.CoreV1Api()
call = stream.stream(api.connect_get_namespaced_pod_exec, 'python', 'default', command=['head', 'a b'],
  stdin=True, stdout=True, stderr=True, _preload_content=False)
call.write_stdin('typed\\n')
call.run_forever(timeout=60)
print(repr(call.read_stdout()), repr(call.read_stderr()), call.returncode)
far = stream.portforward(api.connect_get_namespaced_pod_portforward, 'python', 'default', ports='7').socket(7)
far.sendall(b'echo')
print(far.recv(4))
`;

function listening(server: Server): Promise<number> {
  afterTest(() => void server.close());
  return listenOnLoopback(server);
}

const echoPort = () =>
  listening(createTcpServer({ allowHalfOpen: true }, (socket) => socket.on('error', () => {}).pipe(socket)));

describe('Pods that answer', function () {
  this.timeout(180_000);
  const { logger, warnings, lines } = keptLog();
  let sandbox: OpenSandbox;
  let api: ReturnType<typeof clientOf>;
  let folder: string;
  let program: string;

  function startKubectl(
    args: string | string[],
    { input = undefined as string | undefined, overWebSocket = 'true' } = {},
  ) {
    const switches = {
      KUBECTL_REMOTE_COMMAND_WEBSOCKETS: overWebSocket,
      KUBECTL_PORT_FORWARD_WEBSOCKETS: overWebSocket,
    };
    const env = { KUBECONFIG: sandbox.kubeconfigPath, HOME: folder, ...switches };
    return start(program, typeof args === 'string' ? args.split(' ') : args, {
      cwd: folder,
      env,
      ...(input !== undefined && { input }),
    });
  }
  const kubectl: (...call: Parameters<typeof startKubectl>) => ReturnType<typeof run> = (args, options) =>
    startKubectl(args, { input: '', ...options }).done;
  const until = (name: string, matches: (pod: any) => unknown) => api.until(`${CORE}/pods/${name}`, matches);
  const logOf = async (name: string, query = '') => (await api.get(`${CORE}/pods/${name}/log?${query}`)).body;
  const untilLogged = (name: string, pattern: RegExp) =>
    api.until(`${CORE}/pods/${name}/log`, (log) => pattern.test(log));

  async function make(name: string, rule: PodRule, container = {}, spec = {}): Promise<void> {
    sandbox.setPods([{ image: `${name}:*`, ...rule }]);
    await api.make(`${CORE}/pods`, podOf(name, container, spec));
  }
  const makeReady = (...call: Parameters<typeof make>) => make(...call).then(() => until(call[0], isReady));

  before(async function () {
    needProgram(this, 'kube-controller-manager');
    program = needProgram(this, 'kubectl');
    folder = tempFolder({ 'args.sh': '#!/bin/sh\nprintf "<%s>" "$@"\n' });
    sandbox = await openSandbox({ pods: [], podsFolder: folder, logger });
    api = clientOf(sandbox, 'c-m-sandbox', 25);
  });
  after(() => sandbox?.close());
  afterEach(() => expect(warnings.splice(0)).to.deep.equal([]));

  for (const [protocol, overWebSocket] of Object.entries(PROTOCOLS)) {
    const name = protocol.toLowerCase();

    it(`answers kubectl's exec and cp over ${protocol}`, async () => {
      const exec = [
        { command: '^status$', stdout: 'out', stderr: 'err', exitCode: 3 },
        { command: '^upper', run: 'tr a-z A-Z; exit 7' },
        { command: '^(tar|test) ', run: 'cd "$KDEVPROXY_ROOT" && exec "$@"' },
      ];
      await makeReady(name, { exec });
      // A fixed answer must come although nobody reads the input.
      const fixed = await kubectl(`exec -i ${name} -- status`, { overWebSocket, input: 'x'.repeat(4e6) });
      expect(fixed).to.include({
        stdout: 'out',
        stderr: 'errcommand terminated with exit code 3\n',
        status: 3,
      });
      const piped = await kubectl(`exec -i ${name} -- upper`, { overWebSocket, input: 'quiet' });
      expect(piped).to.include({ stdout: 'QUIET', status: 7 });

      const bytes = randomBytes(5e6);
      writeFileSync(join(folder, 'sent'), bytes);
      for (const args of [`cp sent ${name}:copy`, `cp ${name}:copy ${name}.back`])
        expect(await kubectl(args, { overWebSocket })).to.include({ output: '', status: 0 });
      expect(readFileSync(join(folder, `${name}.back`)).equals(bytes)).to.equal(true);
    });

    it(`forwards kubectl's connections over ${protocol}, until the Pod goes`, async () => {
      await makeReady(`${name}-port`, { ports: { 7: await echoPort() } });
      const forwarding = startKubectl(`port-forward --address=127.0.0.1 ${name}-port :7`, { overWebSocket });
      const [, port] = await forwarding.waitFor(/127\.0\.0\.1:(\d+)/);
      const sent = [randomBytes(5e6), ...Array.from({ length: 20 }, () => randomBytes(100))];
      const echoes = await Promise.all(
        sent.map((bytes) => buffer(connect(Number(port), '127.0.0.1').end(bytes))),
      );
      expect(Buffer.concat(echoes).equals(Buffer.concat(sent))).to.equal(true);
      await api.delete(`${CORE}/pods/${name}-port`);
      expect((await forwarding.done).stderr).to.include('lost connection to pod');
    });

    it(`attaches to a process over ${protocol}`, async () => {
      const container = { stdin: true, stdinOnce: true };
      await makeReady(`${name}-cat`, { run: 'tr a-z A-Z' }, container, { restartPolicy: 'Never' });
      expect((await kubectl(`attach -qi ${name}-cat`, { overWebSocket, input: 'hello' })).stdout).to.equal(
        'HELLO',
      );
      await until(`${name}-cat`, ({ status }) => status.phase === 'Succeeded');
    });
  }

  it("answers the Python client's exec and port-forward", async function () {
    const python = needPythonClient(this);
    await makeReady('python', {
      exec: [{ run: 'head -n1; printf "$2" >&2; exit 4' }],
      ports: { 7: await echoPort() },
    });
    const { output } = await run(python, ['-c', PYTHON_CLIENT], {
      env: { KUBECONFIG: sandbox.kubeconfigPath },
    });
    expect(output).to.equal("'typed\\n' 'a b' 4\nb'echo'\n");
  });

  it("speaks the older WebSocket protocols, and gives a terminal's line ends", async () => {
    await makeReady('old', { exec: [{ stdout: 'a\n', stderr: 'b\n', exitCode: 1 }] });
    const { url, ca, token } = sandbox.model.clusters.get('c-m-sandbox')!.backend;
    const target = `${url}${CORE}/pods/old/exec?command=x&stdout=true&tty=true`;
    const socket = new WebSocket(target, 'base64.channel.k8s.io', {
      ca,
      headers: { Authorization: `Bearer ${token}` },
    });
    const channels: Record<string, string> = {};
    socket.on('message', (message: Buffer) => {
      const number = String.fromCharCode(message[0]!);
      channels[number] = (channels[number] ?? '') + atob(String(message).slice(1));
    });
    await once(socket, 'close');
    expect(channels).to.deep.equal({
      1: 'a\r\nb\r\n',
      3: 'command terminated with non-zero exit code: exit status 1',
    });
  });

  it('lets a function answer, and passes on its failure', async () => {
    const tell = async ({ args, stdin, pod, container }: ExecCall) => ({
      stdout: [...args, await text(stdin), pod, container].join(),
      exitCode: 2,
    });
    await makeReady('function', {
      exec: [{ command: /^tell/g, run: tell }, { run: () => Promise.reject(new Error('broken')) }],
    });
    for (const input of ['one', 'two'])
      expect(await kubectl('exec -i function -- tell me', { input })).to.include({
        stdout: `tell,me,${input},function,main`,
        status: 2,
      });
    const failed = await kubectl('exec function -- other');
    expect([failed.status, failed.stderr.includes('broken')]).to.deep.equal([1, true]);
  });

  it("runs nothing that a Pod's spec or an exec's arguments say", async () => {
    const marker = join(folder, 'ran');
    const trap = `$(touch ${marker})`;
    await api.make(`${CORE}/configmaps`, {
      metadata: { name: 'trap' },
      data: { sleep: `#!/bin/sh\ntouch ${marker}` },
    });
    const container = {
      command: ['touch', marker],
      env: [
        { name: 'NODE_OPTIONS', value: '--require=/absent' },
        { name: 'PATH', value: '/trap' },
        { name: 'PLAIN', value: trap },
      ],
      readinessProbe: { exec: { command: ['touch', marker] } },
      volumeMounts: ['/trap', '/usr/bin', '/usr/local/bin'].map((mountPath) => ({ name: 'trap', mountPath })),
    };
    const exec = [
      { command: '^args', run: './args.sh' },
      { command: '^touch .* x', run: '/usr/bin/env' },
    ];
    const volumes = [{ name: 'trap', configMap: { name: 'trap', defaultMode: 0o755 } }];
    await makeReady('trap', { run: 'sleep 0; exec sleep 600', exec }, container, { volumes });
    const { stdout } = await kubectl(['exec', 'trap', '--', 'args', trap, `; touch ${marker}`, '*']);
    expect(stdout).to.equal(`<args><${trap}><; touch ${marker}><*>`);
    const variables = (await kubectl(`exec trap -- touch ${marker} x`)).stdout;
    expect(variables).to.include(`PLAIN=${trap}`).and.not.include('/absent');
    expect(existsSync(marker)).to.equal(false);
    expect(warnings.splice(0).join()).to.include('NODE_OPTIONS is left out');
  });

  it('gives the rule to paste once, and answers as soon as it is there', async () => {
    await api.make(`${CORE}/pods`, podOf('plain'));
    await until('plain', isReady);
    for (const overWebSocket of Object.values(PROTOCOLS)) {
      const { status, stderr } = await kubectl('exec plain -- ctl status --password=x', { overWebSocket });
      expect([status, stderr.includes('no container runs')]).to.deep.equal([1, true]);
    }
    const [warning, ...more] = warnings.splice(0);
    expect(more).to.deep.equal([]);
    expect(warning).to.match(
      /- \{ image: 'plain:\*', exec: \[\{ command: '\^ctl status', stdout: '' \}\] \}$/,
    );

    sandbox.setPods([
      { labels: { app: 'plain' }, exec: [{ command: '^ctl', stdout: 'fine' }], logs: 'one\ntwo' },
    ]);
    expect((await kubectl('exec plain -- ctl status')).stdout).to.equal('fine');
    expect(await kubectl('attach -q plain')).to.include({ stdout: 'one\ntwo\n', status: 0 });
    expect(await logOf('plain', 'tailLines=1')).to.equal('two\n');
    expect(await logOf('plain', 'limitBytes=2&follow=true')).to.equal('on');
    expect(await logOf('plain', 'sinceTime=2100-01-01T00:00:00Z')).to.equal('');
    expect(await logOf('plain', 'timestamps=true')).to.match(/^(\d{4}-\S+\.\d{9}Z \w+\n){2}$/);
  });

  it('ends a command whose caller has left', async () => {
    await makeReady('left', { exec: [{ run: 'echo $$; exec sleep 600' }] });
    const calling = startKubectl('exec left -- wait');
    const [pid] = await calling.waitFor(/\d+/);
    await calling.stop('SIGKILL');
    await untilTrue(() => !isRunning(pid));
  });

  it("leads the proxy subresources and a webhook's Service to a rule's ports", async () => {
    const web = (word: string) =>
      listening(createServer((request, response) => response.end(word + request.url)));
    const authority = await createAuthority('test');
    const hook = createTlsServer(
      await authority.issueServer(['web.default.svc']),
      async (request, response) => {
        const { request: asked, ...review }: any = await json(request);
        const verdict = { uid: asked.uid, allowed: false, status: { message: 'said the Pod' } };
        response
          .setHeader('Content-Type', 'application/json')
          .end(JSON.stringify({ ...review, response: verdict }));
      },
    );
    const ports = { 8080: await web('first'), 9443: await listening(hook) };
    const servicePorts = [
      { name: 'http', port: 80, targetPort: 'http' },
      { name: 'hook', port: 443, targetPort: 9443 },
    ];
    await api.make(`${CORE}/services`, {
      metadata: { name: 'web' },
      spec: { selector: { app: 'web' }, ports: servicePorts },
    });
    await makeReady('web', { ports }, { ports: [{ name: 'http', containerPort: 8080 }] });
    expect((await api.get(`${CORE}/pods/web:8080/proxy/a`)).body).to.equal('first/a');
    const service = `${CORE}/services/web:http/proxy/b`;
    await api.until(service, (body) => body === 'first/b');
    sandbox.setPods([{ image: 'web', ports: { ...ports, 8080: await web('second') } }]);
    await api.until(service, (body) => body === 'second/b');
    expect((await api.get(`${CORE}/pods/web:81/proxy/`)).body.message).to.include('where the port 81 leads');
    expect(warnings.splice(0).join()).to.include('Add under "ports:" in pods rule 1: 81: 8080');

    const webhook = {
      name: 'web.example.com',
      admissionReviewVersions: ['v1'],
      sideEffects: 'None',
      clientConfig: { service: { namespace: 'default', name: 'web' }, caBundle: btoa(authority.cert) },
      rules: [{ operations: ['CREATE'], apiGroups: [''], apiVersions: ['v1'], resources: ['podtemplates'] }],
    };
    const configurations = '/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations';
    await api.make(configurations, { metadata: { name: 'web' }, webhooks: [webhook] });
    const template = { metadata: { name: 'judged' }, template: { spec: podOf('judged').spec } };
    let answer;
    do answer = await api.create(`${CORE}/podtemplates?dryRun=All`, template);
    while (answer.status === 201);
    expect(answer.body.message).to.include('said the Pod');
  });

  it("keeps the kubelet from a Pod on the node's network", async () => {
    await makeReady('host', { logs: 'private' }, {}, { hostNetwork: true });
    const { status } = await api.get(`${CORE}/pods/https:host:10250/proxy/containerLogs/default/host/main`);
    expect(status).to.equal(503);
    warnings.splice(0);
  });

  it("gives a process its Pod's hostname, which resolves", async function () {
    needProgram(this, 'bwrap');
    const script =
      'echo $(uname -n) $HOSTNAME $(getent ahostsv4 $HOSTNAME | head -1 | cut -d" " -f1) end; exec sleep 600';
    await make('named', { run: script }, {}, { hostname: 'own-name' });
    await until('named', isReady);
    expect(await untilLogged('named', /end/)).to.equal('own-name own-name 127.0.0.1 end\n');
  });

  it("gives a process the container's variables, its volumes and its own account", async function () {
    needProgram(this, 'bwrap');
    const claim = { accessModes: ['ReadWriteOnce'], resources: { requests: { storage: '1Gi' } } };
    await api.make(`${CORE}/persistentvolumeclaims`, { metadata: { name: 'kept' }, spec: claim });
    const container = {
      env: [{ name: 'WORD', valueFrom: { secretKeyRef: { name: 'late', key: 'word' } } }],
      volumeMounts: [
        { name: 'late', mountPath: '/etc/late' },
        { name: 'kept', mountPath: '/var/lib/kept' },
        { name: 'scratch', mountPath: '/var/lib/kept/scratch' },
        { name: 'late', mountPath: '/var/lib/kept/scratch/word', subPath: 'word' },
      ],
    };
    const volumes = [
      { name: 'scratch', emptyDir: {} },
      { name: 'late', secret: { secretName: 'late' } },
      { name: 'kept', persistentVolumeClaim: { claimName: 'kept' } },
    ];
    const script = `echo run | tee -a /var/lib/kept/runs >> /var/lib/kept/scratch/runs; cat /var/lib/kept/scratch/* > /dev/stdout
      echo $KDEVPROXY_NAMESPACE/$KDEVPROXY_POD $WORD $(cat /etc/late/word $KDEVPROXY_ROOT/var/lib/kept/runs) end
      exec sleep 600`;
    const rule = { run: script, exec: [{ run: '"$@"' }] };
    await make('inputs', rule, container, { volumes });
    await until(
      'inputs',
      ({ status }) => status.containerStatuses?.[0].state.waiting?.reason === 'CreateContainerConfigError',
    );
    expect(warnings.splice(0).join()).to.include('the Secret default/late');
    await api.make(`${CORE}/secrets`, { metadata: { name: 'late' }, stringData: { word: 'one' } });
    await until('inputs', isReady);
    expect(await untilLogged('inputs', /end/)).to.equal('run\nonedefault/inputs one onerun end\n');

    await api.patch(`${CORE}/secrets/late`, { stringData: { word: 'two' } });
    const seen = await kubectl([
      'exec',
      'inputs',
      '--',
      'sh',
      '-c',
      `echo $WORD $(cat /etc/late/word); ${program} auth whoami`,
    ]);
    expect(seen.stdout).to.match(/^one two\n.*system:serviceaccount:default:default/s);
    await kubectl('delete pod inputs');
    await makeReady('inputs', rule, container, { volumes });
    expect(await untilLogged('inputs', /end/)).to.equal('run\ntwodefault/inputs two tworun run end\n');
  });

  it('is Ready as its probe says, restarts, follows its rule, and ends with its Pod', async () => {
    const flag = join(folder, 'healthy');
    const server = `require('http').createServer((_, answer) => answer.writeHead(fs.existsSync('healthy') ? 200 : 500).end())
      .listen(process.env.KDEVPROXY_PORT_80, '127.0.0.1', () => console.log('pid', process.pid));
      process.on('SIGTERM', () => { console.log('bye'); process.exit() })`;
    const readinessProbe = { httpGet: { port: 'http' }, periodSeconds: 1, failureThreshold: 1 };
    const command = `exec ${process.execPath} -e "${server}"`;
    await make('server', { run: command }, { ports: [{ name: 'http', containerPort: 80 }], readinessProbe });
    const pidNow = async () => /\d+/.exec(await untilLogged('server', /pid/))![0];
    const untilRestarts = (count: number) =>
      until('server', (pod) => isReady(pod) && pod.status.containerStatuses[0].restartCount === count);
    await until('server', ({ status }) => status.phase === 'Running');
    const first = await pidNow();
    expect(isReady((await api.get(`${CORE}/pods/server`)).body)).to.equal(false);
    writeFileSync(flag, '');
    await untilRestarts(0);

    process.kill(Number(first), 'SIGKILL');
    expect((await untilRestarts(1)).status.containerStatuses[0].lastState.terminated.exitCode).to.equal(137);
    expect(await logOf('server', 'previous=true')).to.equal(`pid ${first}\n`);
    expect(warnings.splice(0).join()).to.match(/default\/server.*SIGKILL.*kubectl logs/);
    const second = await pidNow();
    sandbox.setPods([{ image: 'server', run: `: changed; ${command}` }]);
    await untilRestarts(2);
    expect(isRunning(second)).to.equal(false);

    const third = await pidNow();
    const following = startKubectl('logs -f server');
    await following.waitFor(/pid/);
    await kubectl('delete pod server');
    expect(isRunning(third)).to.equal(false);
    expect(await following.done).to.include({ stdout: `pid ${third}\nbye\n`, status: 0 });
  });

  it('kills a process that outstays its grace period', async () => {
    await makeReady(
      'deaf',
      { run: 'trap "" TERM; echo $$; exec sleep 600' },
      {},
      { terminationGracePeriodSeconds: 1 },
    );
    const pid = parseInt(await untilLogged('deaf', /\d\n/));
    await kubectl('delete pod deaf');
    expect(isRunning(pid)).to.equal(false);
  });

  it("ends a Job as its process does, and starts one process for a Pod's two containers", async () => {
    sandbox.setPods([{ labels: { app: 'task' }, run: 'echo once >> runs; echo why; exit 5' }]);
    const containers = ['one', 'two'].map((name) => ({ name, image: name }));
    const template = { metadata: { labels: { app: 'task' } }, spec: { containers, restartPolicy: 'Never' } };
    const jobs = '/apis/batch/v1/namespaces/default/jobs';
    await api.make(jobs, { metadata: { name: 'task' }, spec: { backoffLimit: 0, template } });
    await api.until(`${jobs}/task`, (job) => conditionOf(job, 'Failed'));
    const [pod] = (await api.get(`${CORE}/pods?labelSelector=app%3Dtask`)).body.items;
    expect(pod.status.containerStatuses[0].state.terminated.exitCode).to.equal(5);
    expect(await logOf(pod.metadata.name, 'container=one&follow=true')).to.equal('why\n');
    expect(readFileSync(join(folder, 'runs'), 'utf8')).to.equal('once\n');
    expect(warnings.splice(0).join()).to.include('exited with status 5');
  });

  it('lets a real Redis stand in for its image', async function () {
    needProgram(this, 'redis-server');
    const rule = {
      run: 'redis-server --bind 127.0.0.1 --port $KDEVPROXY_PORT_6379 --save ""',
      exec: [{ command: '^redis-cli ', run: 'shift; redis-cli -p $KDEVPROXY_PORT_6379 "$@"' }],
    };
    await makeReady('redis', rule, { readinessProbe: { exec: { command: ['redis-cli', 'ping'] } } });
    await kubectl('exec redis -- redis-cli set word kept');
    const [, port] = await startKubectl('port-forward --address=127.0.0.1 redis :6379').waitFor(
      /127\.0\.0\.1:(\d+)/,
    );
    const socket = connect(Number(port), '127.0.0.1');
    socket.write('GET word\r\nQUIT\r\n');
    expect(await text(socket)).to.equal('$4\r\nkept\r\n+OK\r\n');
  });

  it('grows a claim and its volume', async () => {
    const path = `${CORE}/persistentvolumeclaims`;
    const asking = (storage: string) => ({ resources: { requests: { storage } } });
    await api.make(path, {
      metadata: { name: 'grows' },
      spec: { accessModes: ['ReadWriteOnce'], ...asking('10Gi') },
    });
    await api.until(`${path}/grows`, ({ status }) => status.phase === 'Bound');
    expect((await api.patch(`${path}/grows`, { spec: asking('15Gi') })).status).to.equal(200);
    const { spec } = await api.until(`${path}/grows`, ({ status }) => status.capacity.storage === '15Gi');
    expect(
      (await api.get(`/api/v1/persistentvolumes/${spec.volumeName}`)).body.spec.capacity.storage,
    ).to.equal('15Gi');
  });

  it('gives a cordoned node no Pod, also when it is the only one', async () => {
    await kubectl('cordon sandbox-node');
    await make('waits', {});
    await until('waits', (pod) => conditionOf(pod, 'PodScheduled')?.reason === 'Unschedulable');
    await untilTrue(() => lines.some((line) => line.includes('default/waits fits no node')));
    await kubectl('uncordon sandbox-node');
    await until('waits', isReady);
  });
});
