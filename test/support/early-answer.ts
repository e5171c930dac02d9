import type { RequestListener } from 'node:http';

const UPLOAD_BYTES = 20_000_000;

/** As the API server does past its limit, it answers a write without reading it, and is done with the connection. */
export const refuseUploads: RequestListener = ({ method, socket }, response) => {
  if (method === 'GET') return response.end();
  // Not closed, because the reset could overtake the answer.
  return socket.write('HTTP/1.1 413 Too Large\r\nConnection: close\r\nContent-Length: 0\r\n\r\n');
};

/** Two calls for one connection. The first is more than the buffers on the way can hold. */
export const uploadThenRead = (path: string, headers: string) =>
  `POST ${path} HTTP/1.1\r\n${headers}\r\nContent-Length: ${UPLOAD_BYTES}\r\n\r\n${'x'.repeat(UPLOAD_BYTES)}` +
  `GET ${path} HTTP/1.1\r\n${headers}\r\nConnection: close\r\n\r\n`;

export const statusesIn = (answers: string) =>
  [...answers.matchAll(/^HTTP\/1.1 (\d+)/gm)].map(([, status]) => Number(status));
