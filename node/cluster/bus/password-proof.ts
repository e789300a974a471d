/**
 * Password authentication of bus links, for a cluster without `cluster-secret`.
 *
 * The connecting node puts into its hello an HMAC of the link's two challenges under each of its passwords. The
 * accepting node requires a match only from a node that is not a member, so members stay connected while passwords
 * are set or rotated one node at a time. It sends no proof itself, since that would allow offline guessing.
 */
import { createHmac, timingSafeEqual } from 'node:crypto';

const PROOF_BYTES = 16;
/** Release 0.1.0 closes a link whose hello exceeds 256 bytes. */
const MAX_PROOF_COUNT = 4;

export interface BusPasswords {
  /** True if clients must authenticate. */
  readonly isRequired: boolean;
  /** SHA-256 digests in hexadecimal. Those that a peer most likely shares come first. */
  readonly hashes: readonly string[];
}

function computeProof(hash: string, challenges: Uint8Array): Buffer {
  return createHmac('sha256', hash).update(challenges).digest().subarray(0, PROOF_BYTES);
}

export function createProofs({ hashes }: BusPasswords, challenges: Uint8Array): Buffer {
  return Buffer.concat(hashes.slice(0, MAX_PROOF_COUNT).map((hash) => computeProof(hash, challenges)));
}

export function verifyProofs(
  { isRequired, hashes }: BusPasswords,
  challenges: Uint8Array,
  proofs: Uint8Array,
): boolean {
  if (!isRequired) return true;
  return hashes.some((hash) => {
    const expected = computeProof(hash, challenges);
    for (let offset = 0; offset + PROOF_BYTES <= proofs.length; offset += PROOF_BYTES) {
      if (timingSafeEqual(expected, proofs.subarray(offset, offset + PROOF_BYTES))) return true;
    }
    return false;
  });
}
