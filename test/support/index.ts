/** Helpers that start real servers for a test and connect to them. */
export { waitUntil } from '../../scripts/system/wait-until.ts';
export { TestClient } from './client.ts';
export { startCluster, type TestCluster, useCluster } from './cluster.ts';
export { readInfoNumber } from './info.ts';
export { createTestDir, reservePort } from './scope.ts';
export { type ServerOptions, startServer, TestServer, useServer } from './server.ts';
