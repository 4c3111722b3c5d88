//===- Precompiled.cpp - Owner of the precompiled header ------------------===//
