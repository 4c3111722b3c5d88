//===- ProjectScope.cpp - Keep clang-tidy out of upstream headers ---------===//
//
// clang-tidy hides findings in system headers, but some checks still walk all
// of them, which for MLIR's is nine tenths of a run. Loaded with `--load`, this
// plugin limits every walk to the declarations of the project's sources and
// headers, as clangd does.
//
//===----------------------------------------------------------------------===//

#include "clang/AST/ASTConsumer.h"
#include "clang/AST/ASTContext.h"
#include "clang/Basic/SourceManager.h"
#include "clang/Frontend/FrontendPluginRegistry.h"

using namespace clang;

namespace {
struct ScopeSetter : ASTConsumer {
  void HandleTranslationUnit(ASTContext &context) override {
    std::vector<Decl *> scope;
    // What the precompiled header holds is loaded and checked for one file
    // alone.
    const SourceManager &sources = context.getSourceManager();
    bool loads = sources.getBufferOrFake(sources.getMainFileID())
                     .getBufferIdentifier()
                     .ends_with("/Precompiled.cpp");
    const TranslationUnitDecl *unit = context.getTranslationUnitDecl();
    for (Decl *decl : loads ? unit->decls() : unit->noload_decls())
      if (decl->getLocation().isValid() &&
          !sources.isInSystemHeader(decl->getLocation()))
        scope.push_back(decl);
    context.setTraversalScope(scope);
  }
};

struct ProjectScope : PluginASTAction {
  std::unique_ptr<ASTConsumer> CreateASTConsumer(CompilerInstance &,
                                                 StringRef) override {
    return std::make_unique<ScopeSetter>();
  }
  bool ParseArgs(const CompilerInstance &,
                 const std::vector<std::string> &) override {
    return true;
  }
  ActionType getActionType() override { return AddBeforeMainAction; }
};
} // namespace

static FrontendPluginRegistry::Add<ProjectScope>
    registration("project-scope", "Walk only the project's declarations");
