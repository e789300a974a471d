/** The platform's source of randomness, and the values that are derived from it. */

export interface Random {
  /** Returns a number in [0, 1). Fast, and not for secrets. */
  nextFraction(): number;
  /** The system implementation is cryptographically secure. */
  nextBytes(sizeBytes: number): Buffer;
}

/** Returns an integer in [0, `limit`). */
export function pickRandomIndex(random: Random, limit: number): number {
  return Math.floor(random.nextFraction() * limit);
}

/** Returns `2 * sizeBytes` hexadecimal digits. */
export function generateRandomHex(random: Random, sizeBytes: number): string {
  return random.nextBytes(sizeBytes).toString('hex');
}
