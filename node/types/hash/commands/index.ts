/** All hash commands. */
import { combinedCommands } from './combined.ts';
import { expiryCommands } from './expiry.ts';
import { fieldCommands } from './fields.ts';
import { listingCommands } from './listing.ts';

export const hashCommands = [...fieldCommands, ...listingCommands, ...expiryCommands, ...combinedCommands];
