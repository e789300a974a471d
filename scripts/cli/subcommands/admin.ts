/** `slotkeep status`, `add-node`, `remove-node`, `rebalance` and `failover`. */
import type { CommandModule } from 'yargs';
import type { Admin } from '../../admin/admin.ts';
import { ACCESS_OPTIONS, type AccessFlags } from '../access-options.ts';

const defineBooleanOption = (describe: string) => ({ type: 'boolean', describe }) as const;
const defineNodeArgument = (describe: string) => ({ type: 'string', demandOption: true, describe }) as const;
const DRY_RUN = defineBooleanOption('Show the plan, and change nothing');

async function withAdmin(flags: AccessFlags, work: (admin: Admin) => Promise<void>): Promise<void> {
  const { resolveAccess } = await import('../resolve-access.ts');
  const { Admin } = await import('../../admin/admin.ts');
  const { createConsoleReporter } = await import('../../admin/reporter.ts');
  const admin = new Admin(resolveAccess(flags), createConsoleReporter());
  await work(admin).finally(() => admin.close());
}

export const status: CommandModule<object, AccessFlags & { json?: boolean }> = {
  command: 'status [seed]',
  describe: 'Show the shards and nodes of a cluster, and what is wrong with it',
  builder: (yargs) =>
    yargs
      .options({ ...ACCESS_OPTIONS, json: defineBooleanOption('Print JSON') })
      .example('$0 status', 'The cluster that `slotkeep up` started here')
      .example('$0 status 10.0.0.1:6379 --json', 'Another cluster, for a script')
      .epilogue(
        'Exits with 0 if the cluster is healthy, 2 if every slot is served but it is degraded, and otherwise 1.',
      ),
  handler: (flags) =>
    withAdmin(flags, async (admin) => {
      const { EXIT_CODES, formatStatus, readStatus } = await import('../../admin/status.ts');
      const report = await readStatus(admin);
      console.log(flags.json ? JSON.stringify(report, undefined, 2) : formatStatus(report));
      process.exitCode = EXIT_CODES[report.state];
    }),
};

export const addNode: CommandModule<object, AccessFlags & { node: string; replica?: boolean; replicaOf?: string }> = {
  command: 'add-node <node>',
  describe: 'Join an empty, running node to a cluster, as a new shard or as a replica',
  builder: (yargs) =>
    yargs
      .positional('node', defineNodeArgument('host:port of the new node'))
      .option('replica', defineBooleanOption('Make it a replica in the shard that has the fewest'))
      .option('replica-of', {
        type: 'string',
        requiresArg: true,
        describe: 'Make it a replica in the shard of this node',
      })
      .conflicts('replica', 'replica-of')
      .options(ACCESS_OPTIONS)
      .example('$0 add-node 10.0.0.4:6379 --seed 10.0.0.1:6379', 'A new shard, which rebalance then fills')
      .example('$0 add-node 127.0.0.1:7010 --replica', 'One more replica for the local cluster'),
  handler: (flags) =>
    withAdmin(flags, async (admin) => (await import('../../admin/add-node.ts')).addNode(admin, flags.node, flags)),
};

export const removeNode: CommandModule<object, AccessFlags & { node: string; dryRun?: boolean }> = {
  command: 'remove-node <node>',
  describe: 'Take a node out of a cluster. A primary first gives its slots to the other shards',
  builder: (yargs) =>
    yargs
      .positional('node', defineNodeArgument("The node's host:port, or a prefix of its id"))
      .options({ 'dry-run': DRY_RUN, ...ACCESS_OPTIONS })
      .example('$0 remove-node 10.0.0.4:6379 --seed 10.0.0.1:6379', 'Drain the node, and remove it'),
  handler: (flags) =>
    withAdmin(flags, async (admin) =>
      (await import('../../admin/remove-node.ts')).removeNode(admin, flags.node, flags),
    ),
};

export const rebalance: CommandModule<object, AccessFlags & { dryRun?: boolean }> = {
  command: 'rebalance',
  describe: 'Give every shard an equal share of the slots, by the fewest moves',
  builder: (yargs) =>
    yargs
      .options({ 'dry-run': DRY_RUN, ...ACCESS_OPTIONS })
      .example('$0 rebalance --dry-run', 'What would move in the local cluster')
      .example('$0 rebalance --seed 10.0.0.1:6379', 'Fill a shard that was just added'),
  handler: (flags) =>
    withAdmin(flags, async (admin) => (await import('../../admin/rebalance.ts')).rebalance(admin, flags)),
};

export const failover: CommandModule<object, AccessFlags & { node: string; acceptDataLoss?: boolean }> = {
  command: 'failover <node>',
  describe: 'Promote a replica, or have a primary hand over to one',
  builder: (yargs) =>
    yargs
      .positional('node', defineNodeArgument("The node's host:port, or a prefix of its id"))
      .option(
        'accept-data-loss',
        defineBooleanOption('If no safe failover is possible, promote this node even if it is missing writes'),
      )
      .options(ACCESS_OPTIONS)
      .example('$0 failover 127.0.0.1:7004', 'Make this replica of the local cluster a primary'),
  handler: (flags) =>
    withAdmin(flags, async (admin) => (await import('../../admin/failover.ts')).failover(admin, flags.node, flags)),
};
