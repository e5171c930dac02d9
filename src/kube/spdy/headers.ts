// The compressed header blocks of SPDY/3. Each direction of a connection is one zlib stream, flushed after each block.
import { constants, deflateRawSync, deflateSync, inflateRawSync } from 'node:zlib';

/** Names are in lower case. */
export type SpdyHeaders = ReadonlyMap<string, string>;

const MAX_BLOCK_BYTES = 64 * 1024;
const WINDOW_BYTES = 32 * 1024;
/** Two bytes, and the dictionary's checksum. */
const ZLIB_HEAD_BYTES = 6;
const finishFlush = constants.Z_SYNC_FLUSH;

export function words(...values: number[]): Buffer {
  const bytes = Buffer.alloc(4 * values.length);
  for (const [index, value] of values.entries()) bytes.writeUInt32BE(value, 4 * index);
  return bytes;
}

const withLength = (text: string) => Buffer.concat([words(Buffer.byteLength(text)), Buffer.from(text)]);

/** Fixed by the protocol (SPDY/3, section 2.6.10.1). */
const DICTIONARY = Buffer.concat([
  ...(
    'options,head,post,put,delete,trace,accept,accept-charset,accept-encoding,accept-language,accept-ranges,' +
    'age,allow,authorization,cache-control,connection,content-base,content-encoding,content-language,' +
    'content-length,content-location,content-md5,content-range,content-type,date,etag,expect,expires,from,' +
    'host,if-match,if-modified-since,if-none-match,if-range,if-unmodified-since,last-modified,location,' +
    'max-forwards,pragma,proxy-authenticate,proxy-authorization,range,referer,retry-after,server,te,trailer,' +
    'transfer-encoding,upgrade,user-agent,vary,via,warning,www-authenticate,method,get,status,200 OK,' +
    'version,HTTP/1.1,url,public,set-cookie,keep-alive,origin'
  )
    .split(',')
    .map(withLength),
  Buffer.from(
    '100101201202205206300302303304305306307402405406407408409410411412413414415416417502504505' +
      '203 Non-Authoritative Information204 No Content301 Moved Permanently400 Bad Request401 Unauthorized' +
      '403 Forbidden404 Not Found500 Internal Server Error501 Not Implemented503 Service Unavailable' +
      'Jan Feb Mar Apr May Jun Jul Aug Sept Oct Nov Dec 00:00:00 Mon, Tue, Wed, Thu, Fri, Sat, Sun, GMT' +
      'chunked,text/html,image/png,image/jpg,image/gif,application/xml,application/xhtml+xml,text/plain,' +
      'text/javascript,publicprivatemax-age=gzip,deflate,sdchcharset=utf-8charset=iso-8859-1,utf-,*,enq=0.',
  ),
]);

/** Gives a function that compresses a connection's blocks in order. None refers back to another. */
export function headerWriter(): (headers: SpdyHeaders) => Buffer {
  let hasBegun = false;
  return (headers) => {
    const block = Buffer.concat([words(headers.size), ...[...headers].flat().map(withLength)]);
    if (hasBegun) return deflateRawSync(block, { finishFlush });
    hasBegun = true;
    return deflateSync(block, { finishFlush, dictionary: DICTIONARY });
  };
}

function parseBlock(block: Buffer): SpdyHeaders {
  let offset = 4;
  function nextText(): string {
    const start = offset + 4;
    offset = start + block.readUInt32BE(offset);
    if (offset > block.length) throw new RangeError('a header is longer than its block');
    return block.toString('utf8', start, offset);
  }
  const headers = new Map<string, string>();
  for (let left = block.readUInt32BE(); left > 0; left--) headers.set(nextText().toLowerCase(), nextText());
  return headers;
}

/**
 * Gives a function that reads a connection's blocks in order, and throws on a broken one. After a flush, all of
 * zlib's state is its recent output, so passing that on as the dictionary keeps this synchronous.
 */
export function headerReader(): (compressed: Buffer) => SpdyHeaders {
  let dictionary = DICTIONARY;
  return (compressed) => {
    const raw = dictionary === DICTIONARY ? compressed.subarray(ZLIB_HEAD_BYTES) : compressed;
    const block = inflateRawSync(raw, { finishFlush, dictionary, maxOutputLength: MAX_BLOCK_BYTES });
    dictionary = Buffer.concat([dictionary, block]).subarray(-WINDOW_BYTES);
    return parseBlock(block);
  };
}
