/** Messages that pass the schema but are inconsistent neither crash a node nor corrupt its state file. */
import { expect, test } from 'vitest';
import { type Message, messageSchema } from '../../../node/cluster/protocol/messages.ts';
import { storedStateSchema } from '../../../node/cluster/protocol/stored-state.ts';
import { describeProblem } from '../../../node/cluster/status-text.ts';
import { formCluster, listRange, type ProtocolCluster } from '../../simulation/protocol/protocol-cluster.ts';

/** Returns a copy of a real message with some values replaced by values from other messages, or by extremes. */
function mutate(cluster: ProtocolCluster, value: unknown, strings: string[]): unknown {
  const shouldMutate = cluster.random.nextBoolean(0.06);
  if (Array.isArray(value)) return value.filter(() => !shouldMutate).map((item) => mutate(cluster, item, strings));
  if (typeof value === 'object' && value !== null) {
    return Object.fromEntries(Object.entries(value).map(([name, item]) => [name, mutate(cluster, item, strings)]));
  }
  if (typeof value === 'string') strings.push(value);
  if (!shouldMutate) return value;
  if (typeof value === 'number')
    return cluster.random.pickItem([0, value + 1, value + 2, value - 1, 2 ** 31 - 1, 2 ** 52]);
  return typeof value === 'string' ? cluster.random.pickItem(strings) : !value;
}

test('a cluster survives mutated messages', () => {
  const types = new Set<string>();
  for (const seed of listRange(1, Number(process.env.SIM_SEEDS ?? 40))) {
    const cluster = formCluster(seed, 4);
    const sentMessages: Message[] = [];
    const strings: string[] = [];
    cluster.onSend = (_, message) => void sentMessages.push(message);
    cluster.nodes[2].applyInput((stateMachine, nowMs) => stateMachine.requestFailover(false, nowMs));
    cluster.nodes[1].kill();
    cluster.nodes[1].data.renewIncarnation();
    cluster.nodes[1].start();
    cluster.nodes[1].meet(cluster.nodes[0]);
    cluster.run(700);
    cluster.onSend = () => {};

    for (let count = 0; count < 300; count++) {
      const { data: message } = messageSchema.safeParse(
        mutate(cluster, cluster.random.pickItem(sentMessages), strings),
      );
      if (!message) continue;
      types.add(message.type);
      const sender = cluster.random.pickItem(cluster.nodes);
      cluster.random
        .pickItem(cluster.nodes)
        .applyInput((stateMachine, nowMs) => stateMachine.receive(sender.id, sender.processId, message, nowMs));
      cluster.run(cluster.random.nextInteger(10));
    }

    for (const { stateMachine } of cluster.nodes) {
      expect(storedStateSchema.safeParse(stateMachine.toStored()).error, `seed ${seed}`).toBeUndefined();
      expect(describeProblem(stateMachine.view, stateMachine.getStatus())).not.toContain('\n');
    }
  }
  expect([...types]).toEqual(expect.arrayContaining(['ballot', 'vote', 'records', 'lease-ask', 'stand', 'welcome']));
}, 600_000);
