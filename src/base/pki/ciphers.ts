import { DEFAULT_CIPHERS } from 'node:tls';

const QUICKEST = 'TLS_AES_128_GCM_SHA256';

/** Node's own ciphers, with Go's first choice first. Node's takes a quarter longer for each byte. */
export const CIPHERS = DEFAULT_CIPHERS.split(':')
  .toSorted((one, other) => Number(other === QUICKEST) - Number(one === QUICKEST))
  .join(':');
