// A saved build names live scopes, and a cache may be shared. So each is encrypted with the hash of its
// inputs. That hash covers every sampled row, so only a run that has read the same rows can open the build.
import { createCipheriv, createDecipheriv, createHmac, randomBytes } from 'node:crypto';
import { gunzipSync, gzipSync } from 'node:zlib';
import { attempt } from '../../core/index.js';

const CIPHER = 'aes-256-gcm';
const [NONCE_BYTES, TAG_BYTES] = [12, 16];

/** Stands for the hash in file names, and does not reveal it. */
export function publicName(inputsHash: string): string {
  return derive(inputsHash, 'name').toString('hex');
}

export function encrypt(bytes: Uint8Array, inputsHash: string): Buffer {
  const nonce = randomBytes(NONCE_BYTES);
  const cipher = createCipheriv(CIPHER, derive(inputsHash, 'key'), nonce);
  // Encrypted bytes cannot be compressed afterwards.
  return Buffer.concat([
    nonce,
    cipher.update(gzipSync(bytes, { level: 1 })),
    cipher.final(),
    cipher.getAuthTag(),
  ]);
}

/** Undefined where the bytes are damaged. */
export function decrypt(bytes: Buffer, inputsHash: string): Buffer | undefined {
  return attempt(() => {
    const nonce = bytes.subarray(0, NONCE_BYTES);
    const decipher = createDecipheriv(CIPHER, derive(inputsHash, 'key'), nonce, { authTagLength: TAG_BYTES });
    decipher.setAuthTag(bytes.subarray(-TAG_BYTES));
    return gunzipSync(
      Buffer.concat([decipher.update(bytes.subarray(NONCE_BYTES, -TAG_BYTES)), decipher.final()]),
    );
  });
}

function derive(inputsHash: string, purpose: string): Buffer {
  return createHmac('sha256', inputsHash).update(purpose).digest();
}
