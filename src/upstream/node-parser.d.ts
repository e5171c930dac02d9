/** The llhttp parser behind `node:http`, as far as we use it. Node ships no types for it. */
declare module 'node:_http_common' {
  export class HTTPParser {
    static readonly RESPONSE: number;
    static readonly kOnHeaders: unique symbol;
    static readonly kOnHeadersComplete: unique symbol;
    static readonly kOnBody: unique symbol;
    static readonly kOnMessageComplete: unique symbol;

    /** Gets trailers, and the headers of a head that has too many for one call. */
    [HTTPParser.kOnHeaders]: (headers: string[]) => void;
    [HTTPParser.kOnHeadersComplete]: (
      major: number,
      minor: number,
      headers: string[] | undefined,
      method: undefined,
      url: undefined,
      status: number,
      statusText: string,
      isUpgrade: boolean,
      keepsAlive: boolean,
    ) => number;
    [HTTPParser.kOnBody]: (chunk: Buffer) => void;
    [HTTPParser.kOnMessageComplete]: () => void;

    initialize(type: number, asyncResource: object, maxHeadBytes: number): void;
    execute(bytes: Buffer): number | Error;
    finish(): Error | undefined;
    close(): void;
  }
}
