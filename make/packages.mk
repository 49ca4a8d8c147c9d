# docs/installing.md describes the packages, and docs/deploying.md what is in deploy/.
VERSION := $(shell sed -n 's/^project.ingot VERSION \([0-9.]*\).*/\1/p' CMakeLists.txt)
MACHINE := $(shell uname -m)
PACKAGE_WORK = build-packages/$(MACHINE)
PACKAGE_TOOLS = JOBS=$(JOBS) PATH="$(CURDIR)/.venv-packages/bin:$$PATH"
BUNDLE = $(PACKAGE_TOOLS) python packaging/bundle.py
VALIDATE = PATH="$$PATH:$(CURDIR)/.venv-actionlint/bin" PYTHONPATH=.venv-validators .venv-test/bin/pytest

.PHONY: packages wheel sdist deb tarball tarball-aarch64 source-offer package-deps cross-deps \
  test-deploy test-packages
.PRECIOUS: build-packages/%/versions.txt build-packages/%/ffmpeg-built

packages: sdist deb tarball wheel ## build every package into dist/ (on Debian 12)
ifeq ($(MACHINE),x86_64)
packages: tarball-aarch64
endif

package-deps: deps
	@scripts/install-packages.sh ccache dpkg-dev nasm patchelf python3-dev

cross-deps:
	@scripts/install-packages.sh gcc-aarch64-linux-gnu libc6-dev-arm64-cross qemu-user

.venv-packages/ready: packaging/requirements.txt

build-packages/%/versions.txt: packaging/bundled.txt packaging/fetch-libraries.sh | package-deps
	packaging/fetch-libraries.sh $(if $(filter x86_64,$*),amd64,arm64) $(@D) || { rm -f $@; exit 1; }

build-packages/%/ffmpeg-built: build-packages/%/versions.txt packaging/build-ffmpeg.sh \
  packaging/ffmpeg-certificates.patch packaging/toolchain.sh packaging/older_glibc.c
	JOBS=$(JOBS) packaging/build-ffmpeg.sh $* $(@D)
	@touch $@

source-offer: .venv-packages/ready $(PACKAGE_WORK)/versions.txt
	@$(BUNDLE) source-offer $(VERSION) $(PACKAGE_WORK) dist

sdist: .venv-packages/ready
	.venv-packages/bin/python -m build --sdist --no-isolation --outdir dist >/dev/null

deb: package-deps
	@$(PACKAGE_TOOLS) packaging/compile.sh deb $(MACHINE) $(PACKAGE_WORK)
	packaging/make-deb.sh $(VERSION) $(PACKAGE_WORK)/deb dist

wheel tarball: source-offer $(PACKAGE_WORK)/ffmpeg-built
	@echo "Building the $@ for $(MACHINE)"
	@$(PACKAGE_TOOLS) packaging/compile.sh $@ $(MACHINE) $(PACKAGE_WORK)
	@$(BUNDLE) $@ $(VERSION) $(PACKAGE_WORK) dist

tarball-aarch64: cross-deps source-offer build-packages/aarch64/ffmpeg-built
	@echo "Building the tarball for aarch64"
	@$(PACKAGE_TOOLS) packaging/compile.sh tarball aarch64 build-packages/aarch64
	@$(BUNDLE) tarball $(VERSION) build-packages/aarch64 dist

# Of KServe's package, only the generated description of its API is read.
.venv-validators/ready: tests/packages/requirements.txt | .venv-test/ready
	@echo "Installing the validators into $(@D)"
	@.venv-test/bin/pip install --quiet --upgrade --target $(@D) -r $<
	@.venv-test/bin/pip install --quiet --upgrade --target $(@D) --no-deps --ignore-requires-python kserve
	@if command -v micromamba >/dev/null; then micromamba create --yes --quiet \
	  --prefix "$(CURDIR)/.venv-actionlint" --override-channels --channel conda-forge actionlint; fi
	@touch $@

test-deploy: test-build .venv-validators/ready ## install with pip, and validate deploy/, the workflow, the licence audit and a .deb
	@scripts/install-packages.sh dpkg-dev lintian shellcheck systemd
	$(VALIDATE) tests/packages/test_deploy_*.py

build-packages/bare-root.done: | $(PACKAGE_WORK)/versions.txt
	@scripts/install-packages.sh debootstrap
	rm -rf $(basename $@)
	debootstrap --variant=minbase bookworm $(basename $@) \
	  "$$(awk '$$3 !~ /-/ {print $$2; exit}' $(PACKAGE_WORK)/apt/sources.list)" >/dev/null
	@touch $@

test-packages: packages test-build .venv-validators/ready build-packages/bare-root.done ## install and run each package in a bare Debian 12 (as root)
	@scripts/install-packages.sh buildah lintian
	$(VALIDATE) tests/packages/test_package_*.py
