/** Bitmaps. */
import type { ArgGenerator } from '../arg-generator.ts';
import type { CommandArgs, Workload } from '../workload.ts';

function generatePosition(random: ArgGenerator): string {
  if (random.nextBoolean(0.04)) return random.pick(['4294967296', '9223372036854775807', '#', '#-1', '#4294967296']);
  return random.nextCountArg(-1, random.pick([20, 300, 3000]));
}

function generateRange(random: ArgGenerator): string[] {
  const end = () => (random.nextBoolean(0.6) ? random.nextIntegerArg() : random.nextIntegerArg(-400, 400));
  return [end(), end(), random.pick(['BIT', 'bit', 'BYTE', 'other']), 'extra'].slice(
    0,
    random.pick([0, 1, 2, 2, 3, 3, 3, 3, 4]),
  );
}

function generateFieldOperation(random: ArgGenerator): CommandArgs {
  if (random.nextBoolean(0.25))
    return ['OVERFLOW', random.nextBoolean(0.97) ? random.pick(['WRAP', 'SAT', 'sat', 'FAIL']) : 'other'];
  const bits = random.nextBoolean(0.5) ? random.nextInt(1, 64) : random.pick([1, 8, 31, 32, 33, 53, 54, 63, 64]);
  const type = random.nextBoolean(0.98)
    ? random.pick(['i', 'u']) + bits
    : random.pick(['', 'i', 'i0', 'i65', 'x8', 'u08']);
  const offsetArg = random.nextBoolean(0.3) ? `#${random.nextInt(0, 5)}` : generatePosition(random);
  const action = random.pick(['GET', 'SET', 'incrby']);
  if (action === 'GET') return [action, type, offsetArg];
  const operand = random.nextBoolean(0.7)
    ? random.nextIntegerArg(-300, 300)
    : String(BigInt(random.nextInt(-999, 999)) << BigInt(random.nextInt(0, 53)));
  // Valkey's check overflows near the minimum integer, and then saturates a signed field at the wrong end.
  return [action, type, offsetArg, action === 'SET' && /^-\d{19}$/.test(operand) ? '-1' : operand];
}

/** Long runs of one bit, with a few other bytes among them. */
function generateRuns(random: ArgGenerator): string {
  return random.repeat(1, 3, () => random.pick(['\0', '\xff', 'a']).repeat(random.pick([1, 3, 17, 40, 9000]))).join('');
}

export const workload: Workload = {
  steps: [
    (random) => ['SET', random.nextKey(), random.nextBoolean(0.5) ? generateRuns(random) : random.nextValue()],
    (random) => [
      'SETBIT',
      random.nextKey(),
      generatePosition(random),
      random.nextBoolean(0.9) ? random.nextInt(0, 1) : random.nextIntegerArg(),
    ],
    (random) => ['GETBIT', random.nextKey(), generatePosition(random)],
    (random) => ['BITCOUNT', random.nextKey(), ...generateRange(random)],
    (random) => [
      'BITPOS',
      random.nextKey(),
      random.nextBoolean(0.95) ? random.nextInt(0, 1) : random.nextIntegerArg(),
      ...generateRange(random),
    ],
    (random) => [
      'BITOP',
      random.pick(['AND', 'or', 'XOR', 'NOT', 'other']),
      ...random.repeat(2, 4, () => random.nextKey()),
    ],
    (random) => [
      'BITFIELD',
      random.nextKey(),
      ...random.repeat(0, 4, () => generateFieldOperation(random)),
      ...random.optionally(0.03, 'GET', 'u8'),
    ],
    (random) => [
      'BITFIELD',
      random.nextKey(),
      'OVERFLOW',
      random.pick(['WRAP', 'SAT', 'FAIL']),
      ...generateFieldOperation(random),
    ],
    (random) => ['BITFIELD_RO', random.nextKey(), ...random.repeat(0, 2, () => generateFieldOperation(random))],
    (random) => ['GET', random.nextKey()],
  ],
};
