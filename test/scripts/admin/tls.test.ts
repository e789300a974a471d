import { expect, test } from 'vitest';
import { buildTlsFlags, createAuthority, issueCertificate } from '../../support/certificates.ts';
import { runCli } from '../../support/cli.ts';
import { reservePort, startServer } from '../../support/index.ts';

test("the admin commands connect over TLS, and verify the node's certificate", async () => {
  const ca = await createAuthority();
  const identity = await issueCertificate(ca, 'node');
  const port = await reservePort();
  await startServer({ args: ['--cluster-enabled', 'yes', '--tls-port', String(port), ...buildTlsFlags(ca, identity)] });
  const seed = ['--seed', `127.0.0.1:${port}`];

  expect(await runCli(['rebalance', ...seed, ...buildTlsFlags(ca, identity)])).toMatchObject({ code: 0, stderr: '' });
  expect(await runCli(['status', ...seed, '--tls'])).toMatchObject({
    code: 1,
    stderr: expect.stringMatching(/certificate/),
  });
});
