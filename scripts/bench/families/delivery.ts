/** Requests that reach other clients: messages to subscribers, and elements to blocked clients. */
import type { Family } from '../family.ts';
import { type ConnectionPlan, encodeBatch } from '../replay.ts';

const PIPELINE = 128;
const PAIR_COUNT = 25;
const DATA = 'x'.repeat(16);

function createFanOut(subscribeCommand: string, subscriberCount: number): ConnectionPlan[] {
  const subscriber = { initialBatch: encodeBatch([subscribeCommand]), batches: [encodeBatch([], PIPELINE)] };
  const publisher = { batches: [encodeBatch(Array(PIPELINE).fill(`PUBLISH news:today ${DATA}`))] };
  return [publisher, ...Array(subscriberCount).fill(subscriber)];
}

/** Pairs of connections pass an element back and forth, so each blocks until the other has pushed. */
function createPingPong(buildPush: (key: string) => string, buildPop: (key: string) => string): ConnectionPlan[] {
  const createAlternatingPlan = (...commands: string[]) => ({
    batches: [encodeBatch(Array.from({ length: PIPELINE }, (_, index) => commands[index % 2]))],
  });
  return Array.from({ length: PAIR_COUNT }, (_, pair) => [
    createAlternatingPlan(buildPush(`there:${pair}`), buildPop(`back:${pair}`)),
    createAlternatingPlan(buildPop(`there:${pair}`), buildPush(`back:${pair}`)),
  ]).flat();
}

export const family: Family = {
  commands: [
    { name: 'PUBLISH, 1 subscriber', connectionPlans: createFanOut('SUBSCRIBE news:today', 1), requests: 500_000 },
    { name: 'PUBLISH, 50 subscribers', connectionPlans: createFanOut('SUBSCRIBE news:today', 50), requests: 50_000 },
    { name: 'PUBLISH, 50 by pattern', connectionPlans: createFanOut('PSUBSCRIBE news:*', 50), requests: 50_000 },
    {
      name: 'RPUSH wakes BLPOP',
      connectionPlans: createPingPong(
        (key) => `RPUSH ${key} ${DATA}`,
        (key) => `BLPOP ${key} 60`,
      ),
      requests: 300_000,
    },
    {
      name: 'ZADD wakes BZPOPMIN',
      connectionPlans: createPingPong(
        (key) => `ZADD ${key} 1 ${DATA}`,
        (key) => `BZPOPMIN ${key} 60`,
      ),
      requests: 300_000,
    },
  ],
  memory: [],
};
