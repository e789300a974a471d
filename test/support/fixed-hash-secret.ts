/**
 * Fixes the hash seed of in-process nodes. The seed determines the iteration order of keys and members, so a random one
 * would give a seeded test different input on every run.
 */
import { seedHash } from '../../node/memory/hash.ts';

seedHash({ nextBytes: (sizeBytes) => Buffer.alloc(sizeBytes, Buffer.from('551eed5e', 'hex')) });
