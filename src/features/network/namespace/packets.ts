// The packets that the gateway hands us, and takes back. They travel in VXLAN (RFC 7348), and so in UDP datagrams.
import type { Address } from '../../../base/address.js';
import { hostOf } from './socket-table.js';

export const [TRAP_ID, TRAP_MAC] = [1, '02:00:00:00:00:03'];

/** VXLAN's header and then Ethernet's, up to the type of its content. Linux drops a frame from the device's own address. */
const FRAME = Buffer.from(`08000000 00000${TRAP_ID}00 ${TRAP_MAC} 020000000004`.replace(/[ :]/g, ''), 'hex');
const [FRAME_BYTES, UDP_HEAD_BYTES, TCP_HEAD_BYTES] = [FRAME.length + 2, 8, 20];
const [SYN, RESET, ACK] = [0x02, 0x04, 0x10];

/** Where an IP header has what. `uncounted` is how much of the packet its length leaves out. */
const IPV4 = { bytes: 20, length: 2, uncounted: 0, protocol: 9, source: 12, addressBytes: 4, type: 0x0800 };
const IPV6 = { bytes: 40, length: 4, uncounted: 40, protocol: 6, source: 8, addressBytes: 16, type: 0x86dd };
const [TCP, UDP] = [6, 17];

function checksum(bytes: Buffer): number {
  let sum = 0;
  for (let at = 0; at < bytes.length; at += 2) sum += (bytes[at]! << 8) + (bytes[at + 1] ?? 0);
  return 0xffff - (sum % 0xffff);
}

const swapped = (pair: Buffer) => Buffer.concat([pair.subarray(pair.length / 2), pair], pair.length);

/** A TCP segment or a UDP datagram that the child has sent. */
export class Packet {
  readonly isTcp: boolean;
  readonly source: Address;
  readonly destination: Address;
  readonly #family: typeof IPV4;
  readonly #head: Buffer;
  readonly #content: Buffer;

  /** Nothing for other protocols, for a fragment, and for a packet with IP options. */
  static in(frame: Buffer): Packet | undefined {
    const bytes = frame.subarray(FRAME_BYTES);
    const family = bytes[0] === 0x45 ? IPV4 : bytes[0]! >> 4 === 6 && IPV6;
    const least = family && { [TCP]: TCP_HEAD_BYTES, [UDP]: UDP_HEAD_BYTES }[bytes[family.protocol]!];
    if (!family || !least || bytes.length < family.bytes + least) return undefined;
    return family === IPV4 && bytes.readUInt16BE(6) & 0x3fff ? undefined : new Packet(bytes, family);
  }

  private constructor(bytes: Buffer, family: typeof IPV4) {
    this.#family = family;
    this.#head = bytes.subarray(0, family.bytes);
    this.#content = bytes.subarray(family.bytes);
    this.isTcp = bytes[family.protocol] === TCP;
    const end = (index: number) => {
      const at = family.source + index * family.addressBytes;
      const host = hostOf(bytes.subarray(at, at + family.addressBytes));
      return { host, port: this.#content.readUInt16BE(2 * index) };
    };
    [this.source, this.destination] = [end(0), end(1)];
  }

  get opensConnection(): boolean {
    return this.isTcp && (this.#content[13]! & (SYN | ACK)) === SYN;
  }

  get datagram(): Buffer {
    return this.#content.subarray(UDP_HEAD_BYTES);
  }

  /** The frame that lets it go on into the gateway. */
  onward(): Buffer {
    return this.#framed(Buffer.from(this.#head), Buffer.from(this.#content));
  }

  /** The frame that gives its sender "connection refused". */
  refusal(): Buffer {
    const segment = Buffer.alloc(TCP_HEAD_BYTES);
    segment.writeUInt32BE((this.#content.readUInt32BE(4) + 1) >>> 0, 8);
    segment.set([(TCP_HEAD_BYTES / 4) << 4, RESET | ACK], 12);
    return this.#back(segment);
  }

  /** The frame that brings its sender this datagram. */
  answer(datagram: Buffer): Buffer {
    const content = Buffer.concat([Buffer.alloc(UDP_HEAD_BYTES), datagram]);
    content.writeUInt16BE(content.length, 4);
    return this.#back(content);
  }

  #back(content: Buffer): Buffer {
    const { source } = this.#family;
    swapped(this.#content.subarray(0, 4)).copy(content);
    return this.#framed(
      Buffer.concat([this.#head.subarray(0, source), swapped(this.#head.subarray(source))]),
      content,
    );
  }

  /** Fills in the length and the checksums. Linux leaves even its own to a network card. */
  #framed(head: Buffer, content: Buffer): Buffer {
    const { length, uncounted, source, protocol, type } = this.#family;
    head.writeUInt16BE(head.length + content.length - uncounted, length);
    if (type === IPV4.type) head.writeUInt16BE(checksum(head.fill(0, 10, 12)), 10);
    const at = this.isTcp ? 16 : 6;
    const counted = Buffer.of(0, head[protocol]!, content.length >> 8, content.length);
    content.writeUInt16BE(
      checksum(Buffer.concat([head.subarray(source), counted, content.fill(0, at, at + 2)])),
      at,
    );
    return Buffer.concat([FRAME, Buffer.of(type >> 8, type), head, content]);
  }
}
