name: shovel-and-federation
description: A topology, with a shovel and a federation upstream as plain resources beside it
runtime: nodejs
main: index.ts
