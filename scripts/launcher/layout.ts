/** layout.json, which stores the numbers of shards and replicas. Roles and slots are stored by the nodes. */
import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { z } from 'zod';
import { replaceFileSync } from '../../node/platform/system/replace-file.ts';
import { UserError } from '../terminal/user-error.ts';
import { type ClusterPlan, countNodes } from './plan.ts';

const FILE_NAME = 'layout.json';

const layoutSchema = z.object({
  shards: z.int().min(1),
  replicas: z.int().min(0),
  /** `forming` and `reshaping` mean that a start was interrupted before the cluster reached these numbers. */
  stage: z.enum(['ready', 'forming', 'reshaping']),
});

export type Layout = z.infer<typeof layoutSchema>;

export function saveLayout(dataDir: string, { shards, replicas }: Omit<Layout, 'stage'>, stage: Layout['stage']): void {
  replaceFileSync(join(dataDir, FILE_NAME), `${JSON.stringify({ shards, replicas, stage })}\n`);
}

export function readLayout(dataDir: string): Layout | undefined {
  const path = join(dataDir, FILE_NAME);
  if (!existsSync(path)) return undefined;
  try {
    return layoutSchema.parse(JSON.parse(readFileSync(path, 'utf8')));
  } catch {
    throw new UserError(`${path} cannot be read. Delete it: the nodes' data is kept, and it is written again.`);
  }
}

/** Counts the plan's nodes, and any further nodes that still have a directory, since those may hold data. */
export function countNodesToStart(plan: ClusterPlan): number {
  const nodeNumbers = readdirSync(plan.dataDir).map((name) => Number(/^node-(100|\d\d?)$/.exec(name)?.[1] ?? 0));
  return Math.max(countNodes(plan), ...nodeNumbers);
}
