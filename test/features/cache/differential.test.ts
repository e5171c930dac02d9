// Random histories on real API servers. Each answer through the proxy must be, byte for byte, the server's own at
// the same resourceVersion. CACHE_SEED repeats a history, and CACHE_RESTARTS makes it longer.
import { createHash } from 'node:crypto';
import { expect } from 'chai';
import { parseProtobufObject, WireMessage } from '../../../src/kube/protobuf.js';
import { direct, newNamespace, sharedSandbox } from '../../support/sandbox.js';
import {
  AS_PROTOBUF,
  cachingProxy,
  eventually,
  frameReader,
  type Headers,
  isProtobuf,
  linkTo,
  listMetaOf,
  newUser,
  newWidgetKind,
  openWebSocket,
  openWhenReady,
  read,
  STREAM,
  uniqueName,
} from './support.js';

const SEED = process.env.CACHE_SEED ?? '1';
const RESTARTS = Number(process.env.CACHE_RESTARTS ?? 7);

const ALL_VERBS = ['list', 'watch'];
/** What the user may do at each restart. A longer history goes round again. */
const PERMISSIONS = [ALL_VERBS, ALL_VERBS, [], ALL_VERBS, ['list'], ['watch'], ALL_VERBS];

/** Some begin alike, so that a wrong order shows. */
const NAMES = ['a', 'a-b', 'a.b', 'ab', 'b', 'c', 'd', 'e', 'f', 'g'];
const AWKWARD_TEXT = [
  '"',
  '\\',
  '\\"',
  '},{"metadata":{"name":"x"}}]',
  '\n',
  'é😀',
  '<&>\u2028',
  '"items":[]',
];

interface Scenario {
  readonly context: string;
  readonly isCustom?: boolean;
  /** As `kubectl apply` leaves them. */
  readonly annotationBytes?: number;
  /** So slow that the cache would rather wait for a bookmark than fetch the annotations. */
  readonly isSlow?: boolean;
}

/** One of the operator's informers. */
interface Informer {
  readonly target: string;
  /** How it asks for its first list. */
  readonly start: string;
  readonly headers: Headers;
  /** It does not watch after its list, so the proxy does not hear of the changes. */
  readonly isUnheard: boolean;
  readonly overWebSocket: boolean;
}

function randomSource(seed: string) {
  let draws = 0;
  const below = (limit: number) =>
    createHash('sha256').update(`${seed} ${draws++}`).digest().readUInt32BE() % limit;
  return { below, pick: <T>(choices: readonly T[]) => choices[below(choices.length)]! };
}

const withoutBookmarks = (frames: Buffer[]) =>
  frames.map((frame) => frame.toString('latin1')).filter((frame) => !frame.slice(0, 20).includes('BOOKMARK'));

/** The server spells a token in one way from its cache, and in another from etcd. Following it checks it. */
function comparable(page: Awaited<ReturnType<typeof read>>): string {
  const token = listMetaOf(page).continue;
  if (!token) return page.bytes.toString('latin1');
  if (!isProtobuf(page)) return page.bytes.toString('latin1').replace(token, 'TOKEN');
  const { object, rewrap } = parseProtobufObject(page.bytes);
  return rewrap(object.with(1, object.message(1).with(3, 'TOKEN'))).toString('latin1');
}

function decodeFrame(frame: Buffer) {
  const event = WireMessage.parse(frame.subarray(4));
  return { type: event.string(1), ...parseProtobufObject(Buffer.from(event.message(2).all(1)[0]!)) };
}

async function runHistory({ context, isCustom, annotationBytes = 0, isSlow }: Scenario) {
  const { below, pick } = randomSource(`${SEED} ${context} ${isCustom} ${annotationBytes}`);
  const server = direct(context);
  const slow = isSlow ? await linkTo(context, 2) : undefined;
  const { proxy, api, list, wasWarm } = await cachingProxy(context, slow && { kubeconfig: slow.kubeconfig });
  const widgets = isCustom ? await newWidgetKind(context) : undefined;
  const { root, type } = widgets ?? { root: '/api/v1', type: { apiVersion: 'v1', kind: 'ConfigMap' } };
  const resource = widgets ? 'widgets' : 'configmaps';
  const user = await newUser(context, widgets?.group ?? '', resource);
  const namespaces = [await newNamespace(context), await newNamespace(context)];
  const [here, there] = namespaces.map((namespace) => `${root}/namespaces/${namespace}/${resource}`) as [
    string,
    string,
  ];
  const run = uniqueName('run');
  const counts = { warmLists: 0, warmPages: 0, warmStreams: 0, warmWebSockets: 0, refusals: 0 };

  const content = () => ({ text: pick(AWKWARD_TEXT) + below(1e6) + pick(AWKWARD_TEXT) });
  const randomSide = () => pick(['left', 'left', 'right']);
  const create = (collection: string, name: string, side = randomSide(), data = content()) => {
    const metadata = { name, labels: { run, side }, annotations: { applied: 'x'.repeat(annotationBytes) } };
    return server.create(collection, { ...type, metadata, data });
  };
  /** All is drawn at once, so that timing cannot change the history. Some fail, as when the object is gone. */
  function randomWrite(): () => Promise<unknown> {
    const [collection, name] = [pick([here, there]), pick(NAMES)];
    const path = `${collection}/${name}`;
    const [data, side] = [content(), randomSide()];
    return pick([
      () => create(collection, name, side, data),
      () => server.patch(path, { data }),
      () => server.patch(path, { metadata: { labels: { side } } }),
      () => server.delete(path),
      () => server.delete(path).then(() => create(collection, name, side, data)),
    ]);
  }
  async function writeSome(most: number): Promise<void> {
    for (const write of Array.from({ length: below(most + 1) }, randomWrite)) await write();
  }

  /** No answer may be older than what the server would have said just before it. */
  const floorFor = async ({ target, start }: Informer) =>
    BigInt(
      listMetaOf(
        await read(
          server,
          `${target}&${start.includes('resourceVersion=') ? 'resourceVersion=0' : 'limit=1'}`,
        ),
      ).resourceVersion,
    );
  const exactly = (resourceVersion: string) =>
    `resourceVersion=${resourceVersion}&resourceVersionMatch=Exact`;

  async function checkList(informer: Informer): Promise<string> {
    const { target, start, headers } = informer;
    const floor = await floorFor(informer);
    let page = await list(`${target}&${start}`, headers);
    const { resourceVersion } = listMetaOf(page);
    expect(BigInt(resourceVersion) >= floor, 'it is fresh').to.equal(true);
    const limit = /limit=\d+/.exec(start)?.[0] ?? '';
    const ignoresLimit = start.includes('resourceVersion=0') && !listMetaOf(page).continue;
    for (let query = `${ignoresLimit ? '' : limit}&${exactly(resourceVersion)}`; ;) {
      const own = await read(server, `${target}&${query}`, headers);
      expect(comparable(page), `${target}&${query}`).to.equal(comparable(own));
      expect(page.headers['content-type']).to.equal(own.headers['content-type']);
      if (page.isWarm) counts[query.includes('continue=') ? 'warmPages' : 'warmLists']++;
      if (!listMetaOf(page).continue) return resourceVersion;
      query = `${limit}&continue=${listMetaOf(page).continue}`;
      page = await list(`${target}&${query}`, headers);
    }
  }

  async function openWatch({ headers, overWebSocket }: Informer, target: string) {
    if (overWebSocket) {
      const { socket, framesUntil } = await openWebSocket(proxy.kubeconfigPath, target, headers);
      return { framesUntil, inProtobuf: false, close: () => socket.terminate() };
    }
    const watch = await openWhenReady(api, target, headers);
    return { framesUntil: frameReader(watch), inProtobuf: isProtobuf(watch), close: () => watch.destroy() };
  }

  async function checkStream(informer: Informer) {
    const { target, start, headers } = informer;
    const floor = await floorFor(informer);
    const { framesUntil, inProtobuf, close } = await openWatch(informer, `${target}&${start}`);
    if (wasWarm()) counts[informer.overWebSocket ? 'warmWebSockets' : 'warmStreams']++;
    const frames = await framesUntil('k8s.io/initial-events-end');
    const end = frames.pop()!;
    const resourceVersion: string = inProtobuf
      ? decodeFrame(end).object.message(1).string(6)
      : JSON.parse(end.toString()).object.metadata.resourceVersion;
    expect(BigInt(resourceVersion) >= floor, 'it is fresh').to.equal(true);
    const own = await read(server, `${target}&${exactly(resourceVersion)}`, {
      accept: headers.accept ?? '*/*',
    });
    if (inProtobuf) {
      const events = frames.map(decodeFrame).map((event) => [event.type, event.kind, event.object.toBytes()]);
      const items = parseProtobufObject(own.bytes).object.all(2);
      expect(events).to.eql(items.map((item) => ['ADDED', type.kind, Buffer.from(item)]));
    } else {
      const events = frames.map((frame) => JSON.parse(frame.toString()));
      expect(events).to.eql(
        own.json().items.map((item: object) => ({ type: 'ADDED', object: { ...type, ...item } })),
      );
    }
    return { close, framesUntil, resourceVersion };
  }

  /** Gives a function that checks the events up to an object's creation, and ends the watch. */
  async function startInformer(informer: Informer, verbs: string[]) {
    const { target, start, headers } = informer;
    const isStream = start.includes(STREAM);
    if (!verbs.includes(isStream ? 'watch' : 'list')) {
      expect((await list(`${target}&${start}`, headers)).status).to.equal(403);
      if (isStream && informer.overWebSocket)
        expect(await openWatch(informer, `${target}&${start}`).catch(String)).to.include('403');
      counts.refusals++;
      return undefined;
    }
    const watchFrom = (resourceVersion: string) => `${target}&watch=true&resourceVersion=${resourceVersion}`;
    async function listAndWatch() {
      const resourceVersion = await checkList(informer);
      if (!verbs.includes('watch') || informer.isUnheard) return undefined;
      const watch = await openWatch(informer, `${watchFrom(resourceVersion)}&allowWatchBookmarks=true`);
      return { ...watch, resourceVersion };
    }
    const started = await (isStream ? checkStream(informer) : listAndWatch());
    if (!started) return undefined;
    return async (lastName: string) => {
      const own = await openWhenReady(server, watchFrom(started.resourceVersion), {
        accept: headers.accept ?? '*/*',
      });
      const expected = await frameReader(own)(lastName);
      expect(withoutBookmarks(await started.framesUntil(lastName))).to.eql(withoutBookmarks(expected));
      own.destroy();
      started.close();
    };
  }

  for (const collection of [here, there]) for (const name of NAMES) await create(collection, name);
  await create(here, 'untouched', 'left');
  const everywhere = `${root}/${resource}?labelSelector=run%3D${run}`;
  const informers = [
    `${here}?`,
    everywhere,
    `${everywhere},side%3Dleft`,
    `${here}?fieldSelector=metadata.name!%3Db`,
  ].flatMap((target) =>
    [{}, AS_PROTOBUF].map((accept) => ({ target, headers: { ...user.headers, ...accept } })),
  );
  const starts = [
    '',
    'limit=4',
    'limit=500&resourceVersion=0',
    'resourceVersion=0',
    'resourceVersion=1&resourceVersionMatch=NotOlderThan',
  ];
  const probe = await openWhenReady(server, `${here}?${STREAM}`);
  const hasWatchList = probe.destroy().statusCode === 200;
  if (hasWatchList) starts.push(STREAM, STREAM, `${STREAM}&resourceVersion=0`);

  if (slow) {
    informers.splice(0, informers.length, informers[0]!, informers[5]!);
    starts.splice(0, starts.length, 'limit=500&resourceVersion=0');
  }

  for (let restart = 0; restart < (slow ? RESTARTS / 2 : RESTARTS); restart++) {
    const verbs = PERMISSIONS[restart % PERMISSIONS.length]!;
    await user.allow(...verbs);
    if (widgets && restart % 12 === 4) {
      await widgets.addDefault(`field${restart}`);
      const untouched = `${here}?fieldSelector=metadata.name%3Duntouched&resourceVersion=0`;
      await eventually('the default applies', async () =>
        (await read(server, untouched)).bytes.includes(`field${restart}`),
      );
    }
    await writeSome(5);
    const running = [];
    for (const [index, { target, headers }] of informers.entries()) {
      const zipping: Headers = slow || below(2) ? {} : { 'accept-encoding': 'gzip' };
      // Every way to start is used twice in a row, so that each gets a warm answer.
      const start = restart < 2 ? starts[index % starts.length]! : pick(starts);
      const habits = { isUnheard: below(3) === 0, overWebSocket: index % 4 === 2 };
      const informer = { target, start, headers: { ...headers, ...zipping }, ...habits };
      running.push((await Promise.all([writeSome(below(3)), startInformer(informer, verbs)]))[1]);
    }
    await writeSome(5);
    const lastName = `last-of-${restart}-`.padEnd(14, '0');
    await create(here, lastName, 'left');
    for (const stop of running) await stop?.(lastName);
    await server.delete(`${here}/${lastName}`);
  }
  const replays = (await sharedSandbox())
    .auditEvents(context)
    .filter(
      ({ stage, requestURI }) =>
        stage === 'RequestReceived' &&
        requestURI.includes('timeoutSeconds=3&') &&
        (requestURI.includes(run) || requestURI.includes(here)),
    );
  return { ...counts, replays: replays.length, hasWatchList };
}

describe(`warm answers beside the server's own (seed ${SEED})`, function () {
  this.timeout(RESTARTS * 30_000);
  const scenarios: Record<string, Scenario> = {
    'ConfigMaps, from the watch cache': { context: 'c-m-east' },
    'ConfigMaps, with WatchList': { context: 'c-m-west' },
    'applied ConfigMaps, from the watch cache': { context: 'c-m-east', annotationBytes: 40_000 },
    'applied ConfigMaps, over a slow link': { context: 'c-m-east', annotationBytes: 40_000, isSlow: true },
    'applied ConfigMaps, with WatchList': { context: 'c-m-west', annotationBytes: 40_000 },
    'custom resources, from the watch cache': { context: 'c-m-east', isCustom: true },
    'applied custom resources, with WatchList': {
      context: 'c-m-west',
      isCustom: true,
      annotationBytes: 40_000,
    },
  };
  for (const [title, scenario] of Object.entries(scenarios)) {
    it(title, async () => {
      const counts = await runHistory(scenario);
      if (process.env.CACHE_SEED) console.log(counts);
      expect(counts.refusals).to.be.above(0);
      if (scenario.isSlow) {
        expect(counts.warmLists).to.be.above(1);
        // With WatchList, a roll call comes first.
        expect(counts.replays > 0).to.equal(!counts.hasWatchList);
      } else {
        expect(counts.warmLists).to.be.above(RESTARTS / 2);
        expect(counts.warmPages).to.be.above(0);
        expect(counts.warmStreams > 0).to.equal(counts.hasWatchList);
        expect(counts.warmWebSockets > 0).to.equal(counts.hasWatchList);
      }
    });
  }
});
