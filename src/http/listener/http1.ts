import type { Socket } from 'node:net';
import { Readable } from 'node:stream';
import { onAbort } from '../../base/abort.js';
import { explain } from '../../base/errors.js';
import { ignore } from '../../base/ignore.js';
import type { ApiResponse } from '../../kube/handler.js';
import { headerValue } from '../../kube/headers.js';
import { statusResponse } from '../../kube/status.js';
import { HeadTooLarge } from '../http1-parser.js';
import { endOfTurn } from '../turn.js';
import { ask, refusalOf, type Service } from './call.js';
import { answerOnSocket, headOf } from './http1-answer.js';
import { type RequestHead, type RequestListener, RequestParser } from './request-parser.js';
import { splice } from './tunnel.js';

/** With more unanswered calls than this, a caller who pipelines has to wait. */
const MAX_PIPELINED = 64;
const UNREADABLE_REQUEST = { method: '', isHttp10: false, isLast: true };

interface Call {
  readonly head: RequestHead;
  readonly body: Readable | undefined;
  readonly hangup: AbortController;
  hasMalformedBody: boolean;
}

function complaintOf(error: unknown): ApiResponse {
  return error instanceof HeadTooLarge
    ? statusResponse(431, 'the request line and headers are larger than the limit of 1 MiB. Send less.')
    : statusResponse(400, `${explain(error)}. Check the client and the URL's scheme.`);
}

/**
 * One caller's connection. Pipelined calls run side by side and are answered in order. Nothing has a time-out:
 * an operator at a breakpoint, or a long upload, must not lose its connection to us.
 */
export class Http1Caller implements RequestListener {
  readonly #service: Service;
  readonly #socket: Socket;
  /** The oldest first. */
  readonly #unanswered: Call[] = [];
  #allAnswered = Promise.resolve();
  #newest: Call | undefined;
  /** Nothing after the last request. */
  #parser: RequestParser | undefined = new RequestParser(this);
  /** The body that is arriving. Once it is destroyed, the rest is read and dropped. */
  #upload: Readable | undefined;
  #isUploadFull = false;

  constructor(service: Service, socket: Socket) {
    this.#service = service;
    this.#socket = socket;
  }

  serve(): void {
    this.#socket.allowHalfOpen = true;
    this.#socket.on('error', ignore).on('end', this.#leave).on('close', this.#leave);
    this.#socket.on('data', this.#read).on('drain', this.#adjustFlow);
  }

  onHead(head: RequestHead): void {
    const body = (this.#upload = head.hasBody ? new Readable({ read: this.#wantUpload }) : undefined);
    const call = (this.#newest = { head, body, hangup: new AbortController(), hasMalformedBody: false });
    if (body) {
      body.on('error', ignore).on('close', this.#wantUpload);
      onAbort(call.hangup.signal, () => body.destroy());
    }
    const earlier = this.#unanswered.push(call) > 1 ? this.#allAnswered : undefined;
    this.#allAnswered = this.#serveCall(call, earlier);
  }

  onBody(chunk: Buffer): void {
    this.#isUploadFull = this.#upload?.destroyed === false && !this.#upload.push(chunk);
  }

  readonly #read = (chunk: Buffer) => {
    let rest: Buffer | undefined = chunk;
    try {
      while (rest?.length && this.#parser && this.#socket.writable) {
        rest = this.#parser.read(rest);
        if (rest) this.#endRequest(rest);
      }
    } catch (error) {
      this.#complain(complaintOf(error));
    }
    this.#adjustFlow();
  };

  #endRequest(rest: Buffer): void {
    this.#upload?.push(null);
    this.#upload = undefined;
    this.#isUploadFull = false;
    this.#parser = this.#newest?.head.isLast ? undefined : new RequestParser(this);
    if (this.#newest?.head.upgrade) this.#socket.off('data', this.#read).pause().unshift(rest);
  }

  #complain(response: ApiResponse): void {
    this.#parser = undefined;
    if (this.#upload && this.#newest) {
      this.#newest.hasMalformedBody = true;
      this.#newest.hangup.abort();
    }
    void this.#allAnswered.then(() => answerOnSocket(this.#socket, UNREADABLE_REQUEST, response));
  }

  readonly #wantUpload = () => {
    this.#isUploadFull = false;
    this.#adjustFlow();
  };

  readonly #adjustFlow = () => {
    if (this.#newest?.head.upgrade) return;
    // Some clients take no answer until they have sent the whole upload.
    const isBehind = this.#upload ? this.#isUploadFull : this.#socket.writableNeedDrain;
    if (isBehind || this.#unanswered.length > MAX_PIPELINED) this.#socket.pause();
    else this.#socket.resume();
  };

  /** As with Go's server, a caller who has closed its side has left. */
  readonly #leave = () => {
    for (const { hangup } of this.#unanswered) hangup.abort();
    this.#socket.end();
  };

  readonly #inviteBody = () => {
    if (this.#socket.writable) this.#socket.write('HTTP/1.1 100 Continue\r\n\r\n');
  };

  async #serveCall(call: Call, earlier: Promise<void> | undefined): Promise<void> {
    try {
      await endOfTurn();
      const response = call.hangup.signal.aborted ? undefined : await this.#ask(call, earlier);
      // With no tunnel to take them, unread bytes would hide that the caller has left.
      if (call.head.upgrade && !response?.tunnel) this.#socket.resume();
      if (earlier) await earlier;
      if (response?.tunnel && this.#socket.writable) {
        this.#socket.off('end', this.#leave).off('close', this.#leave).write(headOf(response));
        splice(this.#socket, response.tunnel);
      } else if (response) await answerOnSocket(this.#socket, call.head, response);
      else if (!call.hasMalformedBody) this.#socket.destroy();
    } catch {
      this.#socket.destroy();
    }
    call.body?.destroy();
    this.#unanswered.shift();
    this.#adjustFlow();
  }

  #ask(call: Call, earlier: Promise<void> | undefined): ApiResponse | Promise<ApiResponse | undefined> {
    const { head, body, hangup } = call;
    const { method, target, headers, upgrade } = head;
    const socket = this.#socket;
    const expected = head.isHttp10 ? undefined : headerValue(headers, 'expect')?.toLowerCase();
    if (expected !== undefined && expected !== '100-continue')
      return statusResponse(417, 'only "Expect: 100-continue" is understood. Leave the header out.');
    if (expected && earlier) void earlier.then(this.#inviteBody);
    else if (expected) this.#inviteBody();
    return (
      refusalOf(this.#service, method, target, headers) ??
      ask(this.#service, { method, target, headers, body, upgrade, signal: hangup.signal, socket })
    );
  }
}
