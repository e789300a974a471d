/** `slotkeep router`. */
import type { CommandModule } from 'yargs';
import { ROUTER_OPTIONS, type RouterFlags } from '../router-options.ts';

export const router: CommandModule<object, RouterFlags> = {
  command: 'router',
  describe: 'Serve a cluster on one port, for clients without cluster support',
  builder: (yargs) =>
    yargs
      .options(ROUTER_OPTIONS)
      .implies({
        'tls-cert-file': 'tls-key-file',
        'tls-key-file': 'tls-cert-file',
        'tls-ca-cert-file': 'tls-cert-file',
      })
      .implies({ 'seed-cert-file': 'seed-key-file', 'seed-key-file': 'seed-cert-file' })
      .example('$0 router --seed 127.0.0.1:7001', 'One port, 7379, for the whole cluster'),
  async handler(flags) {
    await (await import('../run-router.ts')).runRouter(flags);
  },
};
