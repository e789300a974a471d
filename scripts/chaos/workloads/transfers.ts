/** Transfers amounts between accounts, in MULTI or in Lua, and checks that no reader sees a partial transfer. */
import { defineScript } from '../../../client/index.ts';
import { checkTransfers } from '../check/transfers.ts';
import type { Workload, WorkloadClient } from './workload.ts';

const ACCOUNTS = [0, 1, 2, 3];

const TRANSFER = defineScript(`
  redis.call('SET', KEYS[1], (redis.call('GET', KEYS[1]) or 0) - ARGV[1])
  redis.call('SET', KEYS[2], (redis.call('GET', KEYS[2]) or 0) + ARGV[1])
  return redis.call('RPUSH', KEYS[3], ARGV[2])`);

function createTransferWorkload(mechanism: 'multi' | 'lua'): Workload {
  const getLedgerKey = (tag: string) => `${tag}:${mechanism}:ledger`;
  const getAccountKey = (tag: string, account: number) => `${tag}:${mechanism}:account:${account}`;
  const readBalances = async ({ client, tag }: WorkloadClient) =>
    (await client.mget(ACCOUNTS.map((account) => getAccountKey(tag, account)))).map(Number);
  return {
    intervalMs: 120,
    step(workloadClient) {
      const { client, tag, random, createUniqueValue, record } = workloadClient;
      const key = getLedgerKey(tag);
      if (random.between(1, 3) === 1) {
        return record({ key, op: 'audit' }, async () =>
          (await readBalances(workloadClient)).reduce((sum, balance) => sum + balance),
        );
      }
      const [from, to] = random.shuffle(ACCOUNTS);
      const [fromKey, toKey, amount] = [getAccountKey(tag, from), getAccountKey(tag, to), random.between(1, 100)];
      const argument = `${from} ${to} ${amount} ${createUniqueValue()}`;
      return record({ key, op: 'append', argument }, async () => {
        if (mechanism === 'lua') return client.run(TRANSFER, [fromKey, toKey, key], [amount, argument]);
        return (
          await client.multi().decrby(fromKey, amount).incrby(toKey, amount).call('RPUSH', key, argument).exec()
        )[2];
      });
    },
    async checkHistory(workloadClient, calls) {
      const key = getLedgerKey(workloadClient.tag);
      return checkTransfers(
        key,
        calls,
        await workloadClient.client.lrange(key, 0, -1),
        await readBalances(workloadClient),
      );
    },
  };
}

export const transfersInMulti = createTransferWorkload('multi');
export const transfersInLua = createTransferWorkload('lua');
