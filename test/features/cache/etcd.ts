import { connect } from 'node:http2';
import { createConnection } from 'node:net';
import { dirname } from 'node:path';
import { buffer } from 'node:stream/consumers';
import { BinaryWriter, WireType } from '@bufbuild/protobuf/wire';
import { WireMessage } from '../../../src/kube/protobuf.js';
import { etcdPrefixOf, etcdSocketIn } from '../../../src/sandbox/etcd.js';
import { afterTest } from '../../support/cleanup.js';
import { sharedSandbox } from '../../support/sandbox.js';

const GRPC_HEAD_BYTES = 5;

const field = (number: number, ...content: Uint8Array[]) =>
  new BinaryWriter().tag(number, WireType.LengthDelimited).bytes(Buffer.concat(content)).finish();

/** Puts keys back into etcd in one transaction, as a restoring tool may and an API server never does. */
export async function rewriteTogether(context: string, paths: string[]): Promise<void> {
  const socketPath = etcdSocketIn(dirname((await sharedSandbox()).kubeconfigPath));
  const session = connect('http://etcd', { createConnection: () => createConnection(socketPath) });
  afterTest(() => session.destroy());
  async function call(method: string, message: Uint8Array): Promise<WireMessage> {
    const head = Buffer.alloc(GRPC_HEAD_BYTES);
    head.writeUInt32BE(message.length, 1);
    const stream = session.request({
      ':method': 'POST',
      ':path': `/etcdserverpb.KV/${method}`,
      'content-type': 'application/grpc',
    });
    stream.end(Buffer.concat([head, message]));
    return WireMessage.parse((await buffer(stream)).subarray(GRPC_HEAD_BYTES));
  }
  // The numbers are those of etcd's rpc.proto.
  const puts = [];
  for (const path of paths) {
    const key = field(1, Buffer.from(`${etcdPrefixOf(context)}/${path}`));
    const [value] = (await call('Range', key)).message(2).all(5);
    puts.push(field(2, field(2, key, field(2, value!))));
  }
  await call('Txn', Buffer.concat(puts));
}
