/** Transactions on strings: watched, aborted, discarded and misused. Each step ends outside MULTI. */
import type { ArgGenerator } from '../arg-generator.ts';
import type { CommandArgs, Workload } from '../workload.ts';

function generateCommand(random: ArgGenerator): CommandArgs {
  const key = random.nextKey();
  return random.pick<CommandArgs>([
    ['SET', key, random.nextValue()],
    ['SET', key, random.nextInt(0, 9), 'NX'],
    ['SET', key, 'gone', 'PXAT', 1],
    ['GET', key],
    ['INCR', key],
    ['APPEND', key, random.nextMember()],
    ['DEL', key],
    ['PERSIST', key],
    ['EXPIRE', key, random.pick([0, random.nextTtlSeconds()])],
    ['RENAME', key, random.nextKey()],
    ['MGET', key, random.nextKey()],
    ['PUBLISH', key, 'message'],
    ['PING'],
    ['UNWATCH'],
  ]);
}

function generateRejectedCommand(random: ArgGenerator): CommandArgs {
  return random.pick<CommandArgs>([
    ['MULTI'],
    ['WATCH', random.nextKey()],
    ['GET'],
    ['NO-SUCH-COMMAND', 'x'],
    ['DISCARD', 'x'],
  ]);
}

function generateTransaction(random: ArgGenerator): CommandArgs[] {
  const queued = Array.from({ length: random.nextInt(0, 5) }, () =>
    random.nextBoolean(0.03) ? generateRejectedCommand(random) : generateCommand(random),
  );
  return [['MULTI'], ...queued, random.nextBoolean(0.9) ? ['EXEC'] : random.pick([['DISCARD'], ['EXEC', 'x']])];
}

function generateWatch(random: ArgGenerator): CommandArgs {
  return ['WATCH', ...random.repeat(1, 3, () => random.nextKey())];
}

export const workload: Workload = {
  steps: [
    generateCommand,
    generateWatch,
    generateTransaction,
    (random) => [generateWatch(random), generateCommand(random), ...generateTransaction(random)],
    (random) => (random.nextBoolean(0.2) ? [random.pick(['EXEC', 'DISCARD', 'UNWATCH'])] : generateCommand(random)),
  ],
  inspect: (key) => [['GET', key]],
};
