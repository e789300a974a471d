/** HyperLogLogs. GET also compares their bytes. */
import type { ArgGenerator } from '../arg-generator.ts';
import type { CommandArgs, Workload } from '../workload.ts';

/**
 * Other families may corrupt a HyperLogLog by editing its string. With several elements, Valkey then keeps those that
 * it added before it detected that, and Slotkeep adds none. So such commands use keys that no other family uses.
 */
const PRIVATE_KEYS = [0, 1, 2].map((i) => `hyperloglog:private:${i}`);

function generateElements(random: ArgGenerator): string[] {
  const first = random.nextInt(0, 1_000_000);
  return Array.from({ length: random.pick([0, 1, 1, 5, 40, 400]) }, (_, i) =>
    i % 9 ? `e${first + i}` : random.nextValue(),
  );
}

/** Builds HyperLogLogs, uses them, and removes them again. */
function generateSequence(random: ArgGenerator): CommandArgs[] {
  const pickKey = () => random.pick(PRIVATE_KEYS);
  const generators: (() => CommandArgs)[] = [
    () => ['PFADD', pickKey(), ...generateElements(random)],
    () => ['PFADD', pickKey(), ...generateElements(random)],
    () => ['PFCOUNT', pickKey()],
    () => ['PFCOUNT', pickKey(), pickKey(), pickKey()],
    () => ['PFMERGE', ...random.repeat(1, 3, pickKey)],
    () => ['PFDEBUG', random.pick(['ENCODING', 'decode', 'DECODE', 'TODENSE', 'other']), pickKey()],
  ];
  return [
    ...Array.from({ length: random.nextInt(1, 12) }, () => random.pick(generators)()),
    ['MGET', ...PRIVATE_KEYS],
    ['DEL', ...PRIVATE_KEYS],
  ];
}

export const workload: Workload = {
  steps: [
    generateSequence,
    (random) => ['PFADD', random.nextKey(), ...random.optionally(0.9, random.nextValue())],
    (random) => ['PFCOUNT', ...random.repeat(1, 2, () => random.nextKey())],
    (random) => ['PFMERGE', ...random.repeat(1, 3, () => random.nextKey())],
    (random) => ['GET', random.nextKey()],
  ],
};
