/** Adds jobs to the SDK's delay queue, and takes and acknowledges those that are ready. */
import { createDelayQueue, type Job } from '../../../client/patterns/index.ts';
import { checkQueue } from '../check/queue.ts';
import { toPatternName, type Workload, type WorkloadClient } from './workload.ts';

const getLabel = (tag: string) => `queue ${tag}`;

function openQueue({ client, tag }: WorkloadClient) {
  return createDelayQueue<string>(client, toPatternName(tag), { leaseMs: 1000, maxAttempts: 1000, retryDelayMs: 0 });
}

async function consume(workloadClient: WorkloadClient): Promise<void> {
  const key = getLabel(workloadClient.tag);
  let job: Job<string> | undefined;
  await workloadClient.record({ key, op: 'take' }, async () => (job = await openQueue(workloadClient).take())?.data);
  if (job) await workloadClient.record({ key, op: 'ack', argument: job.data }, async () => Number(await job?.ack()));
}

export const jobs: Workload = {
  intervalMs: 150,
  step(workloadClient) {
    const { tag, random, createUniqueValue, record } = workloadClient;
    if (random.between(1, 5) > 2) return consume(workloadClient);
    const [job, delayMs] = [createUniqueValue(), random.between(0, 600)];
    return record({ key: getLabel(tag), op: 'add', argument: `${job} ${delayMs}` }, () =>
      openQueue(workloadClient).add(job, { delayMs }),
    );
  },
  async checkHistory(workloadClient, calls) {
    await consume(workloadClient);
    const { waiting, claimed } = await openQueue(workloadClient).counts();
    return waiting + claimed === 0 ? checkQueue(getLabel(workloadClient.tag), calls) : undefined;
  },
};
