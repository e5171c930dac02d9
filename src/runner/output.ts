import { closeSync, fstatSync, write } from 'node:fs';
import { StringDecoder } from 'node:string_decoder';
import { ignore } from '../base/ignore.js';
import { type Channel, makePipes, openPipe } from '../base/processes/pipes.js';
import type { Watchdog } from '../base/processes/watchdog.js';
import { openTerminal } from './terminal.js';

/** We write it behind a dead child's last words, to learn when those have come through. */
const END_MARK = '\0';
const DRAIN_MS = 1000;
const MAX_LINE_CHARACTERS = 1024 * 1024;

type StreamName = 'stdout' | 'stderr';

export interface OutputOptions {
  /** Hears the operator's output. With `outputPrefix` it comes in whole lines, which have the prefix. */
  readonly onOutput?: ((text: string) => void) | undefined;
  /** Goes before each line. */
  readonly outputPrefix?: string | undefined;
  /** False keeps it from our stdout and stderr. */
  readonly echoesOutput?: boolean | undefined;
}

/** Passes one channel on to one of our streams, and to the listener. */
class Relay {
  readonly #decoder = new StringDecoder();
  #partialLine = '';
  #onEnd: (() => void) | undefined;

  constructor(
    readonly channel: Channel,
    private readonly name: StreamName,
    private readonly options: OutputOptions,
  ) {
    channel.output.on('error', ignore).on('data', (bytes: Buffer) => {
      const end = this.#onEnd ? bytes.lastIndexOf(END_MARK) : -1;
      this.#pass(end < 0 ? bytes : Buffer.concat([bytes.subarray(0, end), bytes.subarray(end + 1)]));
      if (end >= 0) this.#onEnd?.();
    });
  }

  async drain(): Promise<void> {
    await new Promise<void>((resolve) => {
      this.#onEnd = resolve;
      setTimeout(resolve, DRAIN_MS).unref();
      write(this.channel.fd, END_MARK, ignore);
    });
    this.#onEnd = undefined;
    if (this.#partialLine) this.#pass(Buffer.from('\n'));
  }

  #pass(bytes: Buffer): void {
    const { onOutput, outputPrefix, echoesOutput = true } = this.options;
    let text = this.#decoder.write(bytes);
    if (outputPrefix) {
      const lines = (this.#partialLine + text).split('\n');
      this.#partialLine = lines.at(-1)!.length < MAX_LINE_CHARACTERS ? lines.pop()! : '';
      text = lines.map((line) => `${outputPrefix}${line}\n`).join('');
    }
    if (echoesOutput) process[this.name].write(outputPrefix ? text : bytes);
    if (text) onOutput?.(text);
  }
}

export interface Output {
  /** A child's stdout and stderr. */
  readonly stdio: readonly [number, number];
  /** Call it once the child is gone: it resolves when its last words have been heard. */
  drain(): Promise<unknown>;
  close(): void;
}

function goToOnePlace(): boolean {
  const [stdout, stderr] = [fstatSync(1), fstatSync(2)];
  return stdout.dev === stderr.dev && stdout.ino === stderr.ino;
}

/**
 * Lets us hear the children of one program, while each still has what our own stream is: a terminal, or not.
 * If no terminal can be made they get ours and go unheard, unless `mustHear`.
 */
export async function openOutput(
  options: OutputOptions & { readonly mustHear: boolean },
  folder: string,
  watchdog: Watchdog,
): Promise<Output> {
  async function relayTo(name: StreamName): Promise<Relay | undefined> {
    const { mustHear, echoesOutput = true } = options;
    const isTerminal = echoesOutput && process[name].isTTY;
    const terminal = isTerminal ? await openTerminal(process[name], watchdog).catch(ignore) : undefined;
    const channel =
      terminal ?? (isTerminal && !mustHear ? undefined : (await makePipes(folder, 1)).map(openPipe)[0]);
    return channel && new Relay(channel, name, options);
  }
  // One channel keeps the order of the two.
  const relays = await Promise.all(
    (goToOnePlace() ? (['stdout'] as const) : (['stdout', 'stderr'] as const)).map(relayTo),
  );
  const open = relays.filter((relay) => relay !== undefined);
  return {
    stdio: [relays[0]?.channel.fd ?? 1, relays.at(-1)?.channel.fd ?? 2],
    drain: () => Promise.all(open.map((relay) => relay.drain())),
    close() {
      for (const { channel } of open) {
        channel.output.destroy();
        closeSync(channel.fd);
      }
    },
  };
}
